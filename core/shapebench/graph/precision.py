"""A graph at a lower precision, by ONNX Runtime's own tools. Its inputs and outputs stay."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnx_ir as ir

from shapebench.graph.nodes import Array
from shapebench.graph.passes.sort_nodes import sort_nodes
from shapebench.graph.save import data_file, save

PER_CHANNEL_OPSET = 13
"""At an older opset, the quantizer writes an invalid model without a word."""


def to_fp16(source: Path, out: Path) -> None:
    with _tools():
        from onnxruntime.transformers.float16 import convert_float_to_float16

        # A canonical graph has its types already, and inference fails beyond 2 GB.
        proto = convert_float_to_float16(
            onnx.load(source), keep_io_types=True, disable_shape_infer=True
        )
    model = ir.serde.deserialize_model(proto)
    sort_nodes(model.graph)  # The converter appends its Casts.
    save(model, out)


def to_int8(source: Path, out: Path, calibration: Sequence[Mapping[str, Array]]) -> None:
    """Static QDQ, per channel, of the operators that have weights."""

    class Reader:
        sets = iter(calibration)

        def get_next(self) -> Mapping[str, Array] | None:
            return next(self.sets, None)

    with _tools():
        from onnxruntime import quantization

        quantization.quantize_static(
            source,
            out,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=["Conv", "MatMul", "Gemm"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            use_external_data_format=data_file(source).exists(),
            # A transformer's outliers do not survive quantized attention or products.
            extra_options={
                "MatMulConstBOnly": True,
                "OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"],
            },
        )


@contextmanager
def _tools() -> Iterator[None]:
    """They give advice through the root logger, and the library prints nothing."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    logging.root.addHandler(silent := logging.NullHandler())  # Or logging would install its own.
    try:
        yield
    finally:
        logging.root.removeHandler(silent)
        logging.disable(before)
