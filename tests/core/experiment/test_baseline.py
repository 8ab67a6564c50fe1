"""The gate's evidence about outputs."""

import onnx
import pytest

import shapebench
import tiny
from evidence import gate
from tiny import run

CONSTANTS = """<int64[1] axis = {1}, int64[1] start = {0}, int64[1] end = {8}, float eight = {8},
    float zero = {0}, float one = {1}, float two = {2}>"""
MEAN = "y = ReduceMean <keepdims = 0> (x, axis)"


@pytest.fixture
def save(tmp_path):
    def saved(name, body, x="batch, seq, 4", more=""):
        text = f"g (float[{x}] x{more}) => (float[?, ?] y) {CONSTANTS} {{ {body} }}"
        return tiny.save(tmp_path / f"{name}.onnx", text)

    return saved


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
