"""What the input sets of a check reach."""

import numpy as np
import onnx_ir
import pytest

import shapebench
import tiny
from evidence import prepared
from shapebench.graph.canonical import canonicalize
from tiny import run


def model(folder, body, outputs="float[4, 8] y", inputs="", constants=""):
    text = f"g (float[4, 8] x{inputs}) => ({outputs}) {constants and f'<{constants}>'} {{{body}}}"
    return tiny.save(folder / "m.onnx", text)


def either(condition, result="y"):
    return f"""{result} = If({condition}) <
        then_branch = a () => (float[4, 8] t) {{ t = Sin(x) }},
        else_branch = b () => (float[4, 8] e) {{ e = Cos(x) }}>"""


def own_check(path, **options):
    """Its result on the reference's own outputs, and its sets."""
    with prepared(path, **options) as ((case,), _):
        return case.checker(case.reference)(case.reference.outputs), case.reference.inputs


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ("d = Sub(x, far)  z = Relu(d)", "ok", ""),
        ("z = Mul(x, zero)", "unverified", "'z' barely depends"),
        ("d = Mul(x, zero)  z = Add(d, far)", "unverified", "'z' barely depends"),
        ("d = Mul(x, zero)  z = Div(d, d)", "unverified", "'z' is NaN"),
        ("s = Shape(x)  z = Expand(zero, s)", "ok", ""),
    ],
)
def test_each_output_needs_its_own_evidence(tmp_path, body, status, said):
    outputs, constants = "float[4, 8] y, float[4, 8] z", "float far = {20}, float zero = {0}"
    found, _ = own_check(model(tmp_path, f"y = Tanh(x) {body}", outputs, constants=constants))
    assert (found.status, said in found.reason) == (status, True), found.reason


@pytest.mark.parametrize(
    ("step", "low", "high"), [("Log", 0, 1), ("Acos", -1, 1), ("Acosh", 1, np.inf)]
)
def test_made_up_inputs_cause_no_nan_even_where_the_graph_hides_it(tmp_path, step, low, high):
    body = f"h = {step}(x)  bad = IsNaN(h)  y = Where(bad, other, h)"
    _, sets = own_check(model(tmp_path, body, inputs=", float[4, 8] other"))
    assert all(low < feeds["x"].min() and feeds["x"].max() < high for feeds in sets)
    assert sets[0]["other"].min() < 0


@pytest.mark.parametrize(
    ("inputs", "condition", "takes"),
    [
        (", int64 k", "c = Equal(k, rate)", lambda feeds: feeds["k"] == 22050),
        ("", "m = ReduceMin <keepdims = 0> (x)  c = Greater(m, far)", lambda f: f["x"].min() > 20),
        (
            ", bool p, bool q, int64 k",
            "n = Not(q)  both = And(p, n)  is = Equal(k, rate)  c = And(both, is)",
            lambda feeds: feeds["p"] and not feeds["q"] and feeds["k"] == 22050,
        ),
    ],
)
def test_each_side_of_an_if_is_taken(tmp_path, inputs, condition, takes):
    constants = "int64 rate = {22050}, float far = {20}"
    found, sets = own_check(
        model(tmp_path, f"{condition} {either('c')}", inputs=inputs, constants=constants)
    )
    assert {bool(takes(feeds)) for feeds in sets} == {False, True}
    assert (found.status, found.remarks) == ("ok", ())


def test_a_branch_inside_a_loop_is_taken(tmp_path):
    body = f"""y = Loop(trips, "", x) <body = l (int64 i, bool go, float[4, 8] s)
        => (bool on, float[4, 8] sum) {{
        on = Identity(go)  c = Equal(i, k)  {either("c", "step")}  sum = Add(s, step) }}>"""
    path = model(tmp_path, body, inputs=", int64 k", constants="int64 trips = {1}")
    found, sets = own_check(path)
    assert (found.remarks, 0 in [feeds["k"] for feeds in sets]) == ((), True)


def test_a_branch_that_no_input_takes_is_a_note_on_the_row_unless_it_is_frozen_away(tmp_path):
    path = model(tmp_path, either("flag"), inputs=", bool flag")
    (row,) = run(path, value="flag=true").rows
    assert row.status == "ok"
    assert row.remarks == ["No input took the else branch of If (output 'y'), so it is unchecked."]
    assert own_check(path, freeze="flag=true")[0].remarks == ()


def test_fix_says_what_its_check_did_not_reach(tmp_path):
    body, outputs = f"{either('flag')} z = Sub(x, x)", "float[4, 8] y, float[4, 8] z"
    path = model(tmp_path, body, outputs, ", bool flag")
    (warning,) = shapebench.fix(path, tmp_path / "out.onnx", value="flag=true").warnings
    assert "nothing about the output 'z', the else branch" in warning


def test_fix_holds_a_quantized_model_to_the_strict_rule(tmp_path, monkeypatch):
    def wrong_by_a_tenth(graph, *arguments):
        report = canonicalize(graph, *arguments)
        (gain,) = (v for v in graph.graph.initializers.values() if v.const_value.numpy() == 2)
        gain.const_value = onnx_ir.tensor(np.array(2.2, np.float32))
        return report

    monkeypatch.setattr("shapebench.check.verify.canonicalize", wrong_by_a_tenth)
    body = "q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  y = Mul(d, two)"
    path = model(tmp_path, body, constants="float s = {0.02}, float two = {2}")
    with pytest.raises(shapebench.NotEquivalent, match=r"off by 0\.1"):
        shapebench.fix(path, tmp_path / "out.onnx")


def test_inputs_avoid_a_sum_of_zero_under_a_division(tmp_path):
    body = "d = Sub(x, far)  p = Relu(d)  s = ReduceSum(p, axis)  y = Div(p, s)"
    path = model(tmp_path, body, constants="float far = {2}, int64[1] axis = {1}")
    found, sets = own_check(path)
    assert found.status == "ok"
    assert all((feeds["x"] > 2).any(axis=1).all() for feeds in sets)


def test_a_difference_where_no_input_avoids_the_nan_is_no_mismatch(tmp_path):
    path = model(
        tmp_path,
        "d = Sin(x)  e = Sub(d, one)  l = Log(e)  y = Sum(l, x)",
        constants="float one = {1.5}",
    )
    with prepared(path) as ((case,), _):
        flushed = [{"y": np.nan_to_num(each["y"])} for each in case.reference.outputs]
        found = case.checker(case.reference)(flushed)
    assert (found.status, "NaN at Log" in found.reason) == ("unverified", True)


@pytest.mark.parametrize(
    ("gain", "factor", "status"),
    [(1e6, -1, "unverified"), (1e6, 100, "mismatch"), (1, -1, "mismatch")],
)
def test_an_output_that_last_bits_decide_is_not_held_against_a_row(tmp_path, gain, factor, status):
    path = model(tmp_path, "p = Mul(x, gain)  y = Sin(p)", constants=f"float gain = {{{gain}}}")
    with prepared(path) as ((case,), _):
        other = [{"y": each["y"] * factor} for each in case.reference.outputs]
        assert case.checker(case.reference)(other).status == status


def test_a_nan_excuses_no_output_beside_it(tmp_path):
    body = "d = Sin(x)  e = Sub(d, far)  y = Log(e)  z = Neg(x)"
    path = model(tmp_path, body, "float[4, 8] y, float[4, 8] z", constants="float far = {1.5}")
    with prepared(path) as ((case,), _):
        wrong = [each | {"z": -each["z"]} for each in case.reference.outputs]
        assert case.checker(case.reference)(wrong).status == "mismatch"


def test_a_spike_does_not_hide_that_last_bits_decide_the_rest(tmp_path):
    body = "p = Mul(x, gain)  wave = Sin(p)  y = Mul(wave, spike)"
    text = f"g (float[40] x) => (float[40] y) <float gain = {{1e9}}> {{ {body} }}"
    path = tiny.save(tmp_path / "m.onnx", text, spike=np.float32([1e4] + [1] * 39))
    with prepared(path) as ((case,), _):
        other = [{"y": each["y"] * np.float32(1.01)} for each in case.reference.outputs]
        assert case.checker(case.reference)(other).status == "unverified"
