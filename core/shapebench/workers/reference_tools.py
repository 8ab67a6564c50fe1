"""Requests that use ONNX Runtime as a tool: to compute one node, or to convert a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapebench.arrays import Array, Arrays, Packed, load_sets
from shapebench.workers.protocol import Request
from shapebench.workers.state import WorkerState


def run_node(model: bytes, feeds: Arrays, libraries: Sequence[Path] = ()) -> list[Array] | None:
    """The results of a model of one node. None if there is no such kernel, or it is at fault."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    try:
        for library in libraries:
            options.register_custom_ops_library(str(library))
        session = onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=0
        )
        found = session.run(None, feeds)
    except Exception:  # Its errors share no base class.
        return None
    return list(map(np.array, found)) if all(isinstance(a, np.ndarray) for a in found) else None


@dataclass(frozen=True)
class RunNode(Request[list[Packed] | None]):
    """Its arrays are in the message, as files would cost far more than most nodes do."""

    model: Packed
    feeds: dict[str, Packed]
    libraries: tuple[Path, ...] = ()

    def serve(self, state: WorkerState) -> list[Packed] | None:
        feeds = {name: packed.array() for name, packed in self.feeds.items()}
        found = run_node(self.model.array().tobytes(), feeds, self.libraries)
        return None if found is None else list(map(Packed.of, found))


@dataclass(frozen=True)
class ConvertToFp16(Request[None]):
    """Inputs and outputs keep their types."""

    source: Path
    out: Path
    external_data: bool

    def serve(self, state: WorkerState) -> None:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16

        # A canonical graph has its types already, and inference fails beyond 2 GB.
        model = convert_float_to_float16(
            onnx.load(self.source), keep_io_types=True, disable_shape_infer=True
        )
        onnx.save(model, self.out, save_as_external_data=self.external_data)


@dataclass(frozen=True)
class QuantizeToInt8(Request[None]):
    """Static QDQ, per channel, of convolutions and products."""

    source: Path
    out: Path
    external_data: bool
    calibration: Path
    seven_bits: bool
    nodes: tuple[str, ...] = ()
    """Only these, among which may be activations to fold into the layer before."""

    def serve(self, state: WorkerState) -> None:
        from onnxruntime import quantization

        sets = iter(load_sets(self.calibration))

        class Reader:
            def get_next(self) -> Arrays | None:
                return next(sets, None)

        quantization.quantize_static(
            self.source,
            self.out,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=["Conv", "MatMul", "Gemm", *["Relu", "Clip"] * bool(self.nodes)],
            nodes_to_quantize=list(self.nodes),
            per_channel=True,
            reduce_range=self.seven_bits,
            activation_type=quantization.QuantType.QUInt8,
            use_external_data_format=self.external_data,
            # A transformer's outliers do not survive quantized outputs.
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]},
        )


@dataclass(frozen=True)
class QuantizeToInt4(Request[None]):
    """The weights of each MatMul, in symmetric blocks. No data is needed."""

    source: Path
    out: Path
    external_data: bool

    def serve(self, state: WorkerState) -> None:
        import onnx
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        # At level 4 the products are computed in int8, which is what makes them fast on a CPU.
        tool = MatMulNBitsQuantizer(
            onnx.load(self.source), block_size=32, is_symmetric=True, accuracy_level=4
        )
        tool.process()
        onnx.save(tool.model.model, self.out, save_as_external_data=self.external_data)
