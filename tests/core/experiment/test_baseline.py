"""The gate's evidence about outputs."""

import numpy as np
import onnx
import pytest

import shapebench
import tiny
from evidence import gate
from graphs import noise, parse, saved
from tiny import run

CONSTANTS = """<int64[1] axis = {1}, int64[1] start = {0}, int64[1] end = {8}, float eight = {8},
    float zero = {0}, float one = {1}, float two = {2}>"""
MEAN = "y = ReduceMean <keepdims = 0> (x, axis)"


@pytest.fixture
def save(tmp_path):
    def write(name, body, x="batch, seq, 4", more=""):
        text = f"g (float[{x}] x{more}) => (float[?, ?] y) {CONSTANTS} {{ {body} }}"
        return tiny.save(tmp_path / f"{name}.onnx", text)

    return write


@pytest.mark.parametrize(
    ("body", "where"),
    [
        ("s = ReduceSum <keepdims = 0> (x, axis)  y = Div(s, eight)", "seq=16, 'y' is off"),
        ("s = Slice(x, start, end, axis)  y = ReduceMean <keepdims = 0> (s, axis)", "seq=16"),
        (
            "m = ReduceMean <keepdims = 0> (x, axis)  y = ReduceMean(m, start)",
            "batch=2 seq=8, 'y' has shape",
        ),
        (
            "s = Constant <value_ints = [-1, 8, 4]> ()  r = Reshape(x, s)"
            "  y = ReduceMean <keepdims = 0> (r, axis)",
            "only the old one runs",
        ),
    ],
)
def test_a_size_that_is_baked_in_shows_at_another(save, body, where):
    found = gate(save("new", body), save("old", MEAN), dim="seq=8")
    assert (found.status, where in found.reason) == ("mismatch", True), found.reason


def test_a_model_that_was_fixed_on_purpose_passes_either_way(save, tmp_path):
    old = save("old", MEAN)
    fixed = save("fixed", "s = ReduceSum <keepdims = 0> (x, axis)  y = Div(s, eight)", "1, 8, 4")
    for pair in ((fixed, old), (old, fixed)):
        result = run(pair[0], baseline=pair[1], dim="seq=8", fail_on="outputs,status", quick=False)
        assert not result.failures
    with pytest.raises(shapebench.Error, match="fixed at 8"):
        gate(fixed, old, dim="seq=9")


def test_a_dimension_goes_by_its_name_in_either_model(save):
    assert (
        gate(save("new", MEAN, "n, tokens, 4"), save("old", MEAN), dim="batch=1,seq=8").status
        == "ok"
    )


def branching(before="h = Mul(m, two)", otherwise="Cos(h)"):
    return f"""m = ReduceMean <keepdims = 0> (x, axis)  {before}
        y = If(flag) <then_branch = a () => (float[?, ?] t) {{ t = Sin(m) }},
                      else_branch = b () => (float[?, ?] e) {{ e = {otherwise} }}>"""


@pytest.mark.parametrize(
    ("change", "untaken", "taken"),
    [
        ({"otherwise": "Tan(h)"}, "unverified", "mismatch"),
        ({"before": "h = Mul(m, eight)"}, "unverified", "mismatch"),
        ({"before": "h = Add(m, m)"}, "ok", "ok"),
    ],
)
def test_a_branch_that_is_not_taken_is_no_evidence_unless_it_is_the_same(
    save, change, untaken, taken
):
    new, old = (save(n, branching(**c), more=", bool flag") for n, c in (("a", change), ("b", {})))
    assert gate(new, old, dim="seq=8", value="flag=true").status == untaken
    assert gate(new, old, dim="seq=8").status == taken
    assert gate(new, old, dim="seq=8", freeze="flag=true").status == "ok"


def test_a_dead_output_is_no_evidence(save):
    dead = "m = ReduceMean <keepdims = 0> (x, axis)  y = Mul(m, zero)"
    other = "m = ReduceMax <keepdims = 0> (x, axis)  y = Mul(m, zero)"
    found = gate(save("new", other), save("old", dead), dim="seq=8")
    assert (found.status, "'y'" in found.reason) == ("unverified", True)
    assert gate(save("new", dead), save("old", dead), dim="seq=8").status == "ok"


def test_a_nan_that_only_the_new_model_makes_is_not_avoided(save):
    root = "r = Sqrt(a)  y = ReduceMean <keepdims = 0> (r, axis)"
    new, old = save("new", f"a = Identity(x) {root}"), save("old", f"a = Abs(x) {root}")
    assert gate(new, old, dim="seq=8").status == "mismatch"


def test_an_old_graph_on_the_new_weights_fails_and_names_their_file(layer):
    onnx.save(
        onnx.load(layer), layer, save_as_external_data=True, size_threshold=0, location="w.bin"
    )
    old = onnx.load(layer, load_external_data=False)
    old.producer_version = "earlier"
    onnx.save(old, layer.with_name("old.onnx"))
    (failure,) = run(layer, baseline=layer.with_name("old.onnx"), dim="seq=4").failures
    assert "w.bin" in failure


def branch(name, condition, then, otherwise):
    return f"""{name} = If({condition}) <
        then_branch = t () => (float[?, ?] {name}1) {{ {name}1 = {then} }},
        else_branch = e () => (float[?, ?] {name}2) {{ {name}2 = {otherwise} }}>"""


LOOP = """peak = ReduceMax <keepdims = 0> (x)  far = Mul(eight, eight)  go = Greater(peak, far)
    y = Loop(end, go, x) <body = b (int64 i, bool c, float[?, ?] h) => (bool d, float[?, ?] o) {
        d = Identity(c)  o = @(h, two) }>"""
SELECTOR = "seven = Constant <value_int = 77> ()  c = Equal(a, seven)  t = @(x)  y = Where(c, t, x)"
BY_SIZE = "n = Shape <end = 1> (x)  k = Constant <value_int = @> ()  c = Greater(n, k) "
FLAGS = ", bool a, bool b"


@pytest.mark.parametrize(
    ("body", "more", "old", "new", "where"),
    [
        ("c = @(a, b) " + branch("y", "c", "Tanh(x)", "Neg(x)"), FLAGS, "And", "Or", "with b=0"),
        (
            branch("h", "a", "@(x)", "Abs(x)") + branch("y", "b", "Neg(x)", "Neg(h)"),
            *(FLAGS, "Tanh", "Sigmoid", "with b=0"),
        ),
        (SELECTOR, ", int64 a", "Tanh", "Sigmoid", "with a=77"),
        (BY_SIZE + branch("y", "c", "Tanh(x)", "Neg(x)"), "", "10", "12", "at seq=1"),
        (BY_SIZE + branch("y", "c", "Tanh(x)", "Neg(x)"), "", "300", "301", "at seq=301"),
        (LOOP, "", "Div", "Sub", "'y' is off"),
    ],
)
def test_faults_that_taking_each_branch_once_does_not_show(save, body, more, old, new, where):
    def model(name, word, body=body):
        return save(name, body.replace("@", word), "seq, 4", more)

    found = gate(model("new", new), model("old", old), dim="seq=8")
    assert (found.status, where in found.reason) == ("mismatch", True), found.reason
    rewritten = model("same", old, "x1 = Mul(x, one) " + body.replace("(x)", "(x1)"))
    assert gate(rewritten, model("old", old), dim="seq=8").status == "ok"


def test_a_second_size_is_found_for_a_model_with_a_long_stride(save):
    frames = "s = Constant <value_ints = [1, -1, 100]> ()  r = Reshape(x, s) "
    old = save("old", frames + "y = ReduceMean <keepdims = 0> (r, axis)", "1, n")
    new = save("new", frames + "t = ReduceSum <keepdims = 0> (r, axis)  y = Div(t, eight)", "1, n")
    assert "at n=1600" in gate(new, old, dim="n=800").reason


def test_it_says_when_only_one_size_could_be_compared(save):
    old = save("old", MEAN, "1, 8, 4")
    new = save("new", "s = ReduceSum <keepdims = 0> (x, axis)  y = Div(s, eight)", "1, seq, 4")
    result = run(new, baseline=old, dim="seq=8")
    assert any("compared at one size of seq" in warning for warning in result.warnings)


def test_avoiding_a_nan_hides_no_fault_at_negative_inputs(tmp_path):
    def model(name, beside, behind):
        text = f"""g (float[4, 16] x) => (float[4, 16] y, float[4, 16] z) <float zero = {{0}}> {{
            l = Log(x)  c = Greater(x, zero)  o = {behind}(x)  y = Where(c, l, o)  z = {beside}(x)
        }}"""
        return tiny.save(tmp_path / f"{name}.onnx", text)

    old = model("old", "Relu", "Neg")
    assert gate(model("beside", "Abs", "Neg"), old).status == "mismatch"
    assert gate(model("behind", "Relu", "Exp"), old).status == "unverified"
    assert gate(model("same", "Relu", "Abs"), old).status == "ok"


@pytest.mark.parametrize(
    ("body", "output", "old", "new", "status"),
    [
        ("m = Add(h, mask)  y = Greater(m, @)", "bool", "zero", "half", "mismatch"),
        (
            "r = Relu(h)  y = ArgMin <axis = 1, select_last_index = @> (r)",
            "int64",
            0,
            1,
            "mismatch",
        ),
        (
            "m = Mul(h, large)  r = @(m)  y = Cast <to = 6> (r)",
            "int32",
            "Floor",
            "Ceil",
            "unverified",
        ),
    ],
)
def test_near_ties_excuse_no_fault(tmp_path, body, output, old, new, status):
    weights = {
        "w": np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32) / 4,
        "mask": np.float32([-1e4] * 8 + [0.1] * 8),
    }

    def model(name, word):
        text = f"""g (float[4, 16] x) => ({output}[4, ?] y)
            <float zero = {{0}}, float half = {{0.5}}, float large = {{10000.5}}>
            {{ h = MatMul(x, w)  {body.replace("@", str(word))} }}"""
        return tiny.save(tmp_path / f"{name}.onnx", text, **weights)

    assert gate(model("new", new), model("old", old)).status == status


def test_a_size_that_is_baked_into_the_other_branch(save):
    def model(name, otherwise):
        body = "s = ReduceSum <keepdims = 0> (x, axis) " + branch("y", "a", "Neg(s)", otherwise)
        return save(name, body, more=", bool a")

    old = model("old", MEAN.removeprefix("y = "))
    assert "at batch=1 seq=16" in gate(model("new", "Div(s, eight)"), old, dim="seq=8").reason


def test_rows_of_different_lengths_show_a_count_that_is_shared(save):
    def model(name, count):
        body = f"""m = Cast <to = 1> (mask)  p = Mul(x, m)  t = ReduceSum(p, axis)
            c = ReduceSum(m, axis)  n = {count}  y = Div(t, n)"""
        return save(name, body, "batch, seq", ", int64[batch, seq] mask")

    found = gate(model("new", "ReduceMax(c)"), model("old", "Identity(c)"), dim="seq=8")
    assert (found.status, "batch=2" in found.reason) == ("mismatch", True)


def test_each_row_of_a_short_table_is_tried(tmp_path):
    text = "g (float[4] x, int64 row) => (float[4] y) { e = Gather(table, row)  y = Add(x, e) }"
    table = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    old = tiny.save(tmp_path / "old.onnx", text, table=table)
    table[27] += 1
    assert "row=27" in gate(tiny.save(tmp_path / "new.onnx", text, table=table), old).reason


def test_a_steadier_rewrite_passes_though_large_noise_overflows_the_old_model(save):
    old = save("old", "a = Mul(x, eight)  e = Exp(a)  s = Add(e, one)  y = Log(s)", "64, 16")
    assert gate(save("new", "a = Mul(x, eight)  y = Softplus(a)", "64, 16"), old).status == "ok"


def test_quantized_weights_excuse_no_moved_threshold(tmp_path):
    weights = np.random.default_rng(0).integers(-60, 60, (16, 16), np.int8)

    def model(name, threshold):
        text = f"""g (float[64, 16] x) => (bool[64, 16] y) <float step = {{0.01}},
            float edge = {{{threshold}}}> {{ d = DequantizeLinear(w, step)  a = MatMul(x, d)
            s = Sigmoid(a)  y = Greater(s, edge) }}"""
        return tiny.save(tmp_path / f"{name}.onnx", text, w=weights)

    assert gate(model("new", 0.52), model("old", 0.5)).status == "mismatch"


def test_an_infinity_in_one_output_hides_no_fault_in_another(tmp_path):
    def model(name, operator):
        text = f"""g (float[4, 8] x, int64 mode) => (float[4, 8] y, float[4, 8] z)
            <int64 special = {{20}}> {{ c = Equal(mode, special)  y = Where(c, low, x)
            t = {operator}(x)  z = Where(c, t, x) }}"""
        return tiny.save(tmp_path / f"{name}.onnx", text, low=np.float32(-np.inf))

    assert gate(model("new", "Neg"), model("old", "Relu")).status == "mismatch"


def test_weights_that_only_one_model_lists_as_inputs_are_not_fed(tmp_path):
    def model(name, more):
        text = f"g (float[4, 8] x{more}) => (float[4, 8] y) {{ y = MatMul(x, w) }}"
        return tiny.save(tmp_path / f"{name}.onnx", text, w=np.tri(8, dtype=np.float32))

    assert gate(model("new", ""), model("old", ", float[8, 8] w")).status == "ok"


def test_a_branch_behind_a_default_is_no_evidence_until_it_is_frozen(tmp_path):
    def model(name, then):
        body = branch("y", "f", then, "Abs(x)")
        text = f"g (float[4, 8] x, bool f) => (float[?, ?] y) {{ {body} }}"
        return tiny.save(tmp_path / f"{name}.onnx", text, f=np.array(False))

    new, old = model("new", "Neg(x)"), model("old", "Relu(x)")
    found = [gate(new, old, freeze=frozen).status for frozen in (None, "f=0", "f=1")]
    assert found == ["unverified", "ok", "mismatch"]


def test_labels_of_any_length_may_differ_at_a_tie_but_not_in_type(tmp_path):
    def model(name, gain, output="string", last="ai.onnx.ml.LabelEncoder"):
        labels = '<keys_int64s = [0, 1, 2], values_strings = ["cat", "horse", "ox"]>'
        proto = parse(
            f"""g (float[1, 8] x) => ({output}[1] y) {{ s = MatMul(x, w)
            i = ArgMax <axis = 1, keepdims = 0> (s)  y = {last}{labels * ("." in last)}(i) }}""",
            w=noise(8, 1) * np.float32([1, gain, -1]),
        )
        proto.opset_import.add(domain="ai.onnx.ml", version=3)
        return saved(proto, tmp_path, f"{name}.onnx")

    old = model("old", 1)
    assert gate(model("tied", 1 + 2e-6), old).status == "ok"
    assert gate(model("numbered", 1, "int64", "Identity"), old).status == "mismatch"
