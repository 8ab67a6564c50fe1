"""Discrete outputs may differ where the reference is at a tie or on an edge, and only there."""

import contextlib

import numpy as np
import pytest

import tiny
from evidence import prepared
from shapebench.check import ties
from tiny import run

EYE = np.eye(6, dtype=np.float32)
# The first two all but tie. So do the third and the fourth, which are also on a rounding edge.
X = np.float32([[9.2, 9.19999, 4.50001, 4.49999, 2.2, -1e4]])


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """The status of a model's outputs at `X`, once they are changed."""
    with contextlib.ExitStack() as exits:
        cases = {}

        def status(body, output, change, x=X):
            if body not in cases:
                folder = tmp_path_factory.mktemp("ties")
                text = f"""g (float[1, 6] x) => ({output} y)
                    <int64[1] k = {{4}}, float one = {{1}}, float zero = {{0}}, float ten = {{10}}>
                    {{ h = MatMul(x, w)  {body} }}"""
                np.savez(folder / "x.npz", x=x)
                made = prepared(tiny.save(folder / "m.onnx", text, w=EYE), inputs=folder / "x.npz")
                (cases[body],), _ = exits.enter_context(made)
            first, *others = (reference := cases[body].reference).outputs
            changed = {"y": np.array(change, first["y"].dtype).reshape(first["y"].shape)}
            return cases[body].checker(reference)([changed, *others]).status

        yield status


@pytest.mark.parametrize(("index", "status"), [(0, "ok"), (1, "ok"), (2, "mismatch")])
def test_argmax(judge, index, status):
    assert judge("y = ArgMax <axis = 1> (h)", "int64[1, 1]", index) == status


@pytest.mark.parametrize(
    ("order", "status"),
    [([1, 0, 3, 2], "ok"), ([0, 2, 1, 3], "mismatch"), ([0, 1, 2, 4], "mismatch")],
)
def test_topk_even_at_a_tie_takes_only_the_equals(judge, order, status):
    assert judge("v, y = TopK(h, k)", "int64[1, 4]", order) == status


@pytest.mark.parametrize(
    "body", ["r = Round(h)  y = Cast <to = 2> (r)", "y = QuantizeLinear(h, one)"]
)
@pytest.mark.parametrize(
    ("levels", "status"),
    [
        ([9, 9, 4, 5, 2, 0], "ok"),
        ([9, 9, 6, 4, 2, 0], "mismatch"),
        ([9, 9, 5, 4, 1, 0], "mismatch"),
    ],
)
def test_bytes(judge, body, levels, status):
    assert judge(body, "uint8[1, 6]", levels, np.maximum(X, 0)) == status


def test_what_a_relu_makes_exactly_zero_is_on_no_edge(judge):
    assert judge("r = Relu(h)  y = Greater(r, zero)", "bool[1, 6]", [1] * 6) == "mismatch"


def test_an_expected_output_that_the_model_no_longer_gives_is_not_excused(tmp_path):
    text = "g (float[1, 6] x) => (int64[1, 1] y) { h = MatMul(x, w)  y = ArgMax <axis = 1> (h) }"
    model, found = tiny.save(tmp_path / "m.onnx", text, w=EYE), []
    for index in (1, 2):
        np.savez(tmp_path / "golden.npz", x=X, y=[[index]])
        found += run(model, inputs=tmp_path / "golden.npz").rows
    assert [row.status for row in found] == ["ok", "mismatch"]
    assert "near ties" in found[0].remarks[0]


def test_the_levels_of_a_quantized_network_have_its_noise(tmp_path):
    text = """g (float[16, 6] x) => (uint8[16, 6] y) <float s = {0.03}, uint8 z = {128}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  h = MatMul(d, w)
        y = QuantizeLinear(h, s, z) }"""
    with prepared(tiny.save(tmp_path / "m.onnx", text, w=EYE)) as ((case,), _):
        check, right = case.checker(case.reference), case.reference.outputs
        assert check([{"y": each["y"] ^ 1} for each in right]).status == "ok"
        assert check([{"y": each["y"][::-1]} for each in right]).status == "mismatch"


def test_a_runtime_may_quantize_activations_but_only_behind_quantized_weights(tmp_path, plugins):
    text = """g (float[8, 128] x) => (float[8, 64] y, float[8, 128] z) {
        w = DequantizeLinear <axis = 0, block_size = 32> (table, scales)
        y = MatMul(x, w)  z = Tanh(x) }"""
    table = np.random.default_rng(0).integers(-127, 128, (128, 64), np.int8)
    scales = np.full((4, 64), 0.01, np.float32)
    model = tiny.save(tmp_path / "m.onnx", text, opset=21, table=table, scales=scales)
    result = run(model, "onnxruntime", "faulty:fault=scale", original=True)
    original, *_, scaled = result.rows
    assert (original.status, original.precision, original.lossy) == ("ok", "fp32", False)
    assert result.recommendations[0].baseline == original.id
    assert (scaled.status, "'z'" in scaled.problem) == ("mismatch", True)

    with prepared(model) as ((case,), _):
        noisy = [each | {"y": each["y"] * np.float32(1.01)} for each in case.reference.outputs]
        found = case.checker(case.reference)(noisy)
    assert (found.status, found.rule.name, len(found.remarks)) == ("ok", "quantized", 1)


@pytest.mark.parametrize(("place", "status"), [(3, "ok"), (4, "mismatch")])
def test_a_jump_in_an_activation(judge, place, status):
    values = np.where(X > 4.5, X, 0)
    values[0, place] = X[0, place]
    assert judge("y = ThresholdedRelu <alpha = 4.5> (h)", "float[1, 6]", values) == status


def test_a_model_too_slow_for_the_draws_does_not_pass(judge, monkeypatch):
    monkeypatch.setattr(ties, "SECONDS", -1)
    assert judge("y = ArgMax <axis = 1> (h)", "int64[1, 1]", 2) == "unverified"
    assert judge("y = Greater(h, ten)", "bool[1, 6]", [1] * 6) == "mismatch"
