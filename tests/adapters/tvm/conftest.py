"""Small graphs, built and run in this process, with ONNX Runtime's answers to compare."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from shapebench.backend import BuildJob, Notes, Resources, TensorSpec
from shapebench_tvm import Tvm, TvmOptions
from shapebench_tvm.static_c.backend import COptions, StaticC

OPEN = (1, 12)
"""The range of an open size, in C."""


@dataclass
class Built:
    model: onnx.ModelProto
    inputs: dict
    backend: Tvm
    folder: Path
    resources: Resources
    notes: Notes

    def feeds(self, **sizes):
        random = np.random.default_rng(0)

        def make(given):
            if not isinstance(given, tuple):
                return given
            return np.asarray(random.standard_normal([sizes.get(n, n) for n in given]), np.float32)

        return {name: make(given) for name, given in self.inputs.items()}

    def load(self):
        return self.backend.load(self.folder, self.resources)

    def expected(self, feeds):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.model.SerializeToString(), options).run(
            None, feeds
        )

    def agrees(self, *sizes, tolerance=2e-5):
        """With ONNX Runtime, at each set of sizes: exactly, unless the outputs are floats."""
        session = self.load()
        for feeds in (self.feeds(**each) for each in sizes or [{}]):
            for got, want in zip(session.run(feeds), self.expected(feeds), strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                if want.dtype.kind != "f":
                    np.testing.assert_array_equal(got, want)
                    continue
                peak = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * peak)
        return self


def _model(nodes, inputs, constants, opset):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "custom": 1]>'
    model = onnx.parser.parse_model(f"{header} g () => () {{ {nodes} }}")
    graph, random = model.graph, np.random.default_rng(1)
    for name, given in inputs.items():
        dtype, shape = (
            ("float32", given) if isinstance(given, tuple) else (given.dtype, given.shape)
        )
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
    for name, given in constants.items():
        if isinstance(given, tuple):
            given = np.asarray(random.standard_normal(given) / 3, np.float32)
        elif not isinstance(given, np.ndarray | np.generic):
            given = np.array(given, np.float32 if np.array(given).dtype.kind == "f" else None)
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(given), name))
    results = [name for node in graph.node for name in node.output if name.startswith("y")]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    return onnx.shape_inference.infer_shapes(model)


def _specs(ports):
    return tuple(
        TensorSpec(
            p.name, "", tuple(d.dim_param or d.dim_value for d in p.type.tensor_type.shape.dim)
        )
        for p in ports
    )


@pytest.fixture
def build(tmp_path):
    """Build nodes in ONNX's text form. Values whose names start with y are the outputs.

    An input or a constant is an array, or a tuple for random floats of that shape.
    """
    numbers = itertools.count()

    def build(nodes, constants=(), opset=21, options=(), resources=Resources(), **inputs):  # noqa: B008
        model = _model(nodes, inputs, dict(constants), opset)
        for number, node in enumerate(model.graph.node):
            node.name = f"{node.op_type.lower()}{number}"
        is_c = isinstance(options, COptions)
        backend = StaticC(options) if is_c else Tvm(TvmOptions(**dict(options)))
        folder = tmp_path / f"built{next(numbers)}"
        folder.mkdir()
        onnx.save(model, source := folder.with_suffix(".onnx"))
        specs = _specs(model.graph.input)
        ranges = {
            spec.name: tuple(
                tuple(end if isinstance(n, str) else n for n in spec.shape) for end in OPEN
            )
            for spec in specs
        }
        job = BuildJob(source, specs, _specs(model.graph.output), resources, ranges if is_c else {})
        return Built(model, inputs, backend, folder, resources, backend.build(job, folder))

    return build
