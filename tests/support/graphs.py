"""Building, fixing and running small models in one process, and judging the result from outside."""

import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, Report, canonicalize
from shapebench.graph.load import load
from shapebench.graph.save import save
from shapebench.workers.reference_tools import run_node


def parse(text, opset=17, ir=9, **weights):
    """A model from ONNX's text form. Further keywords become initializers."""
    domains = "".join(f', "{name}" : 1' for name in ("com.microsoft", "local") if name in text)
    model = onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: ["" : {opset}{domains}]>{text}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
    return model


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def saved(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=0)


def run(model, feeds):
    names = [value.name for value in model.graph.output]
    own = {value.name: feeds[value.name] for value in model.graph.input if value.name in feeds}
    return dict(zip(names, session(model).run(names, own), strict=True))


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_in(attribute.g)


def declared(graph):
    """Each declared shape, by name."""
    return {
        value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
    }


@dataclass
class Outcome:
    original: onnx.ModelProto
    model: onnx.ModelProto
    report: Report
    shapes: dict
    frozen: dict

    @property
    def operators(self):
        return Counter(node.op_type for node in nodes_in(self.model.graph))

    def shape(self, name):
        return declared(self.model.graph).get(name)

    def feeds(self, seed=0, **sizes):
        """Noise at the fixed shapes, with these sizes for the kept symbols."""
        random, feeds = np.random.default_rng(seed), {}
        for value in self.original.graph.input:
            if value.name in self.shapes:
                dims = [sizes.get(dim, dim) for dim in self.shapes[value.name]]
                dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
                drawn = (
                    random.normal(0, 2, dims) if dtype.kind == "f" else random.integers(0, 2, dims)
                )
                feeds[value.name] = np.asarray(drawn, dtype)
        return feeds

    def check(self, tolerance=0.0, sizes=None, **given):
        """Assert that the result is valid, gives the original's outputs, and has true shapes."""
        feeds = self.feeds(**sizes or {}) | self.frozen
        for name, value in given.items():
            feeds[name] = np.asarray(value, feeds[name].dtype if name in feeds else None)
        self.check_against(feeds, run(self.original, feeds), tolerance)
        return self

    def check_against(self, feeds, wanted, tolerance=0.0):
        claims = declared(self.model.graph)
        if all(value.name in claims for value in self.model.graph.output):
            onnx.checker.check_model(self.model)
        assert [v.name for v in self.model.graph.output] == [
            v.name for v in self.original.graph.output
        ]
        probed = onnx.ModelProto.FromString(self.model.SerializeToString())
        for tensor in probed.graph.initializer:
            if tensor.name in claims and tensor.name not in feeds:
                assert claims.pop(tensor.name) == list(tensor.dims)
        for name in claims:
            probed.graph.node.add(op_type="Shape", input=[name], output=[f"{name} shape"])
            probed.graph.output.add(name=f"{name} shape")
        got = run(probed, feeds)
        for name, want in wanted.items():
            assert (got[name].shape, got[name].dtype) == (want.shape, want.dtype), name
            if tolerance and want.dtype.kind == "f":
                np.testing.assert_allclose(got[name], want, tolerance, tolerance, err_msg=name)
            else:
                np.testing.assert_array_equal(got[name], want, name)
        symbols = {}
        for name, claim in claims.items():
            real = got[f"{name} shape"].tolist()
            assert len(real) == len(claim), (name, claim, real)
            for term, size in zip(claim, real, strict=True):
                expected = term if isinstance(term, int) else symbols.setdefault(term, size)
                assert expected == size, (name, claim, real)
        if self.report.status == "static":
            assert not symbols

    def again(self, **settings):
        return fixed(self.model, self.shapes, **settings)


def fixed(model, shapes=None, frozen=None, **settings):
    """Fix a model without our own verification, so that a test is not judged by what it tests."""
    frozen = {name: np.asarray(value) for name, value in (frozen or {}).items()}
    known = {v.name: tuple(declared(model.graph).get(v.name, ())) for v in model.graph.input}
    skipped = {tensor.name for tensor in model.graph.initializer} | set(frozen)
    shapes = {name: dims for name, dims in known.items() if name not in skipped} | (shapes or {})
    with tempfile.TemporaryDirectory() as folder:
        loaded = load(saved(model, Path(folder)))
        report = canonicalize(loaded, Binding(shapes, frozen), run_node, FixSettings(**settings))
        save(loaded, out := Path(folder, "fixed.onnx"))
        return Outcome(model, onnx.load(out), report, shapes, frozen)
