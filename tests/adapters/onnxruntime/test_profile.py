import numpy as np
import onnx
import pytest

import direct
from shapebench_models import SAMPLES
from shapebench_onnxruntime import OnnxRuntime, Options, trace
from shapebench_onnxruntime.outline import copy_nodes, read_nodes

LOOP = """g (float[3] x, int64 n) => (float[3] y) <bool go = {1}> {
    [loop] y = Loop(n, go, x) <body = b (int64 i, bool c, float[3] a) => (bool d, float[3] z) {
        [same] d = Identity(c)  [double] z = Add(a, a) }> }"""


def profile(text, tmp_path, shape, weights, **options):
    model = direct.parse(text)
    for name, dims in weights.items():
        array = np.random.default_rng(len(name)).standard_normal(dims, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    feeds = {"x": np.ones(shape, np.float32)}
    return direct.profile(OnnxRuntime(Options(**options)), model, tmp_path, feeds)


@pytest.mark.parametrize("aot", [True, False])
@pytest.mark.parametrize("rows", ["2", "N"])
def test_kernels_come_in_order_with_the_nodes_that_they_fused(tmp_path, aot, rows):
    text = f"""g (float[{rows}, 32, 64] x) => (float[64, 32, {rows}] y) {{
        [product] p = MatMul(x, w)  [bias] s = Add(p, b)  [soft] m = Softmax(s)
        [turn] y = Transpose(m) }}"""
    kernels = profile(text, tmp_path, (2, 32, 64), {"w": (64, 64), "b": (64,)}, aot=aot)
    assert [node for each in kernels for node in each.nodes] == ["product", "bias", "soft", "turn"]
    assert [each.nodes for each in kernels if each.layout] == [("turn",)]
    assert sum(each.ms for each in kernels) > 0
    if rows == "2":
        assert [each.nodes for each in kernels if each.op == "Gemm"] == [("product", "bias")]


def test_a_convolution_keeps_its_nodes_in_the_blocked_layout(tmp_path):
    text = """g (float[1, 32, 8, 8] x) => (float[1, 32, 8, 8] y) {
        [first] a = Conv(x, w)  [relu] r = Relu(a)  [second] c = Conv(r, ww)
        [skip] s = Add(c, r)  [out] o = Relu(s)  [third] y = Conv(o, www) }"""
    weights = dict.fromkeys(["w", "ww", "www"], (32, 32, 1, 1))
    kernels = profile(text, tmp_path, (1, 32, 8, 8), weights)
    computed = [each.nodes for each in kernels if not each.layout]
    assert computed == [("first", "relu"), ("second", "skip", "out"), ("third",)]
    assert not any(each.nodes for each in kernels if each.layout)


def test_a_loop_lists_its_body_once(tmp_path):
    feeds = {"x": np.ones(3, np.float32), "n": np.array(4)}
    kernels = direct.profile(OnnxRuntime(Options()), LOOP, tmp_path, feeds)
    assert [each.nodes for each in kernels if each.op in ("Add", "Loop")] == [
        ("double",),
        ("loop",),
    ]


def test_a_time_is_the_median_without_the_warm_up_and_a_loop_excludes_its_body():
    def call(body):
        steps = [("n", "Neg", 0, 5), ("a", "Add", 11, body), ("a", "Add", 500, body)]
        for name, op, ts, dur in [*steps, ("l", "Loop", 10, 2 * body + 30)]:
            args = {"op_name": op}
            yield {"cat": "Node", "name": f"{name}_kernel_time", "ts": ts, "dur": dur, "args": args}
        yield {"cat": "Session", "name": "model_run"}

    events = [event for body in [400] * trace.WARM_UP_CALLS + [10, 20, 90] for event in call(body)]
    times = {each.name: each.ms for each in trace.kernels(events, {})}
    assert times == {"n": 0.005, "a": 0.04, "l": 0.03}


@pytest.mark.parametrize("sample", ["encoder", "convnet"])
def test_the_outline_agrees_with_onnx(tmp_path, sample):
    onnx.save(model := SAMPLES[sample].build(), tmp_path / "model.onnx")
    ours = [(n.name, n.op, n.inputs, n.outputs) for n in read_nodes(tmp_path / "model.onnx")]
    assert ours == [(n.name, n.op_type, n.input, n.output) for n in model.graph.node]


def test_the_nodes_that_a_build_keeps_are_all_there_without_their_weights(tmp_path):
    model, weights = direct.parse(LOOP), onnx.numpy_helper.from_array(np.ones(9999), "w")
    model.graph.node[0].attribute[0].g.initializer.append(weights)
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["c"], "big", value=weights))
    onnx.save(model, tmp_path / "model.onnx")
    copy_nodes(tmp_path / "model.onnx", kept := tmp_path / "kept")
    assert read_nodes(kept) == read_nodes(tmp_path / "model.onnx")
    assert [node.name for node in read_nodes(kept)] == ["same", "double", "loop", "big"]
    assert kept.stat().st_size < 300
