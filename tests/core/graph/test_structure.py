"""Order, functions, no-ops, duplicates, dead code, and the interface."""

import numpy as np
import onnx
import pytest

from graphs import fixed, noise, parse, run
from shapebench.errors import Error

FUNCTION = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'


def test_stale_annotations_are_not_believed():
    model = parse("""g (float[n, 3] x) => (float[1, 3] y) <float[1, 3] h> {
        h = Neg(x)  count = Size(h)  real = Cast<to = 1>(count)  y = Mul(h, real) }""")
    result = fixed(model, {"x": (5, 3)})
    x = noise(5, 3)
    result.check_against({"x": x}, {"y": -x * 15})
    assert result.shape("y") == [5, 3]


def test_stale_annotations_in_a_branch_are_not_believed():
    model = parse("""g (float[n] x, bool flag) => (int64[1] y) {
        y = If(flag) <
            then_branch = a () => (int64[1] p) <float[1] h> { h = Neg(x)  p = Shape(h) },
            else_branch = b () => (int64[1] q) { q = Constant<value_ints = [0]>() }> }""")
    result = fixed(model, {"x": (6,)})
    assert run(result.model, {"x": noise(6), "flag": np.array(True)})["y"] == [6]


def test_nodes_are_sorted_also_inside_subgraphs():
    model = parse("""g (float[n] x, bool flag) => (float[n] y) {
        y = If(flag) <
            then_branch = a () => (float[?] p) { p = Neg(t)  t = Abs(late) },
            else_branch = b () => (float[?] q) { q = Abs(x) }>
        late = Add(x, x) }""")
    result, x = fixed(model, {"x": (4,)}), noise(4)
    result.check_against({"x": x, "flag": np.array(True)}, {"y": -abs(2 * x)})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [("a = Add(x, y)  y = Neg(a)", "cycle"), ("y = Add(x, ghost)", "reads 'ghost'")],
)
def test_a_graph_that_cannot_be_ordered_is_refused(nodes, message):
    with pytest.raises(Error, match=message):
        fixed(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


def test_nested_functions_pass_attributes_on_and_fall_back_on_defaults():
    model = parse(f"""
        g (float[n] x) => (float[n] y) {{ t = local.Twice<k = 3.0>(x)  y = local.Scale(t) }}
        {FUNCTION} Scale <k: float = 0.5> (x) => (y) {{
            t = Constant<value_float: float = @k>()  y = Mul(x, t) }}
        {FUNCTION} Twice <k> (x) => (y) {{
            t = local.Scale<k: float = @k>(x)  y = local.Scale<k: float = @k>(t) }}""")
    result, x = fixed(model, {"x": (3,)}), noise(3)
    result.check_against({"x": x}, {"y": x * 3 * 3 * 0.5})
    assert not result.model.functions


def test_a_function_that_returns_its_argument_renames_no_input():
    model = parse(f"""g (float[n] x) => (float[n] y, float[n] z) {{ y, z = local.Same(x) }}
        {FUNCTION} Same (a) => (a, b) {{ b = Neg(a) }}""")
    result, x = fixed(model, {"x": (3,)}), noise(3)
    result.check_against({"x": x}, {"y": x, "z": -x})


def test_functions_are_inlined_in_branches_and_with_operands_left_out():
    model = parse(f"""g (float[n] x, bool flag) => (float[n] y) <float top = {{0.5}}> {{
        y = If(flag) <
            then_branch = a () => (float[?] p) {{ p = local.Limit(x, , top) }},
            else_branch = b () => (float[?] q) {{ q = local.Limit(x, top) }}> }}
        {FUNCTION} Limit (v, low, high) => (w) {{ w = Clip(v, low, high) }}""")
    result, x = fixed(model, {"x": (8,)}), noise(8)
    for flag, wanted in ((True, np.minimum(x, 0.5)), (False, np.maximum(x, 0.5))):
        result.check_against({"x": x, "flag": np.array(flag)}, {"y": wanted})


def test_a_function_named_like_an_operator_is_not_that_operator():
    model = parse(f"""g (float[n] x) => (float[n] y) {{ y = local.Identity(x) }}
        {FUNCTION} Identity (a) => (b) {{ b = Neg(a) }}""")
    assert fixed(model, {"x": (3,)}).check().operators == {"Neg": 1}


def test_a_function_that_calls_itself_is_refused():
    model = parse(f"""g (float[2] x) => (float[2] y) {{ y = local.Again(x) }}
        {FUNCTION} Again (a) => (b) {{ b = local.Again(a) }}""")
    with pytest.raises(Error, match="function"):
        fixed(model)


CONSTANTS = """<float one = {1}, float zero = {0}, float[2, 1, 1] ones = {1, 1},
    int64[1] first = {0}, int64[1] last = {-1}, int64[1] far = {99}, int64[1] back = {-99},
    int64[1] two = {2}, int64[2] same = {0, -1}, int64[4] none = {0, 0, 0, 0},
    int64[4] shift = {0, 1, 0, -1}, int64[2] once = {1, 1}, int64[3] order = {2, 1, 0},
    bool yes = {1}, float[3] almost = {1, 1, 1.001}>"""


def through(nodes):
    text = f"g (float[n, 3] x) => (float[] y) {CONSTANTS} {{ {nodes}  y = Tanh(t) }}"
    return fixed(parse(text), {"x": (3, 3)}).check()


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Identity(x)",
        "t, unused = Dropout(x)",
        "t = Cast<to = 1>(x)",
        "t = CastLike(x, one)",
        "wide = Cast<to = 11>(x)  t = Cast<to = 1>(wide)",
        "t = Reshape(x, same)",
        "flat = Reshape(x, last)  dims = Shape(x)  t = Reshape(flat, dims)",
        "more = Unsqueeze(x, first)  t = Squeeze(more, first)",
        "turned = Transpose(x)  t = Transpose(turned)",
        "t = Slice(x, first, far)",
        "t = Pad(x, none)",
        "t = Tile(x, once)",
        "t = Expand(x, once)",
        "t = Concat<axis = 0>(x)",
        "empty = Slice(x, first, first)  t = Concat<axis = 0>(empty, x)",
        "t = Mul(one, x)",
        "t = Div(x, one)",
        "t = Add(zero, x)",
        "t = Where(yes, x, zero)",
        "dead = Erf(x)  deader = Exp(dead)  t = Identity(x)",
    ],
)
def test_what_changes_nothing_goes(nodes):
    assert through(nodes).operators == {"Tanh": 1}


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Transpose(x)",
        "t = Slice(x, last, back, first, last)",
        "t = Pad(x, shift)",
        "t = Gather(x, order)",
        "t = Mul(x, ones)",
        "t = Mul(x, almost)",
        "t = Sub(zero, x)",
        "t = Div(one, x)",
        "t = Pow(one, x)",
        "whole = Cast<to = 6>(x)  t = Cast<to = 1>(whole)",
        "half = Cast<to = 10>(x)  t = Cast<to = 1>(half)",
        "flag = Cast<to = 9>(x)  t = Cast<to = 1>(flag)",
        "nothing = Mul(x, zero)  plain = Add(nothing, zero)  t = Div(one, plain)",
        "a = Slice(x, first, two)  t = Slice(a, last, far)",
        "a = Sub(x, almost)  b = Sub(almost, x)  t = Mul(a, b)",
        "a = Softmax<axis = 0>(x)  b = Softmax<axis = 1>(x)  t = Sub(a, b)",
    ],
)
def test_what_only_resembles_a_no_op_or_a_duplicate_keeps_its_effect(nodes):
    assert through(nodes).operators.total() > 1


@pytest.mark.parametrize(
    ("between", "reshapes"),
    [
        ("a = Erf(flat)  b = Add(a, one)  c = Mul(flat, b)", 0),
        ("c = Clip(flat, , one)", 0),
        ("c = Softmax(flat)", 2),
        ("top = ReduceMax(flat)  c = Sub(flat, top)", 2),
    ],
)
def test_reshapes_cancel_around_elementwise_operators_only(between, reshapes):
    nodes = f"flat = Reshape(x, last)  {between}  dims = Shape(x)  t = Reshape(c, dims)"
    assert through(nodes).operators["Reshape"] == reshapes


def test_duplicates_merge_also_across_scopes_and_operand_order():
    model = parse("""g (float[n] x, float[n] w, bool flag) => (float[n] y) {
        a = Add(x, w)
        z = If(flag) <
            then_branch = t () => (float[?] p) { b = Add(w, x)  p = Exp(b) },
            else_branch = e () => (float[?] q) { q = Exp(a) }>
        after = Exp(a)
        y = Mul(z, after) }""")
    result = fixed(model, {"x": (3,), "w": (3,)}).check(flag=True).check(flag=False)
    assert (result.operators["Add"], result.operators["Exp"]) == (1, 3)


def test_nodes_with_different_optional_outputs_stay_apart():
    model = parse("""g (float[1, 1, n] x) => (float[] y, float[] z, int64[] where) {
        y = MaxPool<kernel_shape = [2]>(x)
        z, where = MaxPool<kernel_shape = [2]>(x) }""")
    assert fixed(model, {"x": (1, 1, 5)}).check().shape("where") == [1, 1, 4]


def test_constants_with_equal_bytes_or_equal_values_stay_apart():
    model = parse(
        """g (float[1] x) => (float[] a, float[] b, float[] c, float[] d, int32[] e) {
        a = Div(x, plus)  b = Div(x, minus)
        c = Add(x, row)  d = Add(x, column)  e = Abs(whole) }""",
        plus=np.float32([0.0]),
        minus=np.float32([-0.0]),
        whole=np.int32([0]),
        row=np.float32([[1, 2]]),
        column=np.float32([[1], [2]]),
    )
    fixed(model).check()


def test_inputs_and_outputs_keep_names_order_and_types():
    model = parse("""g (int32[n] idle, float[n] x, double[n] measured)
        => (float[n] b, float[n] x, int64 count, float[n] a, float[n] copy, float[2] w, float[n] b)
        <float[2] w = {1, 2}> {
        a = Abs(x)  b = Abs(x)  copy = Identity(x)  count = Size(measured) }""")
    result = fixed(model, dict.fromkeys(["idle", "x", "measured"], (3,))).check()

    def interface(graph):
        return [(v.name, v.type.tensor_type.elem_type) for v in (*graph.input, *graph.output)]

    assert interface(result.model.graph) == interface(model.graph)


def test_metadata_survives():
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    kept = fixed(model, {"x": (2,)}).model.metadata_props
    assert [(entry.key, entry.value) for entry in kept] == [("labels", "cat,dog")]


def test_a_default_is_no_constant():
    model = parse("""g (float[n] x, float gain) => (float[n] y) <float gain = {1}> {
        squared = Mul(gain, gain)  y = Mul(x, squared) }""")
    fixed(model, {"x": (2,)}).check().check(gain=np.float32(3))


def test_a_default_decides_neither_a_branch_nor_a_size():
    model = parse("""g (float[n] x, bool flag, int64[1] end) => (float[?] y)
        <bool flag = {1}, int64[1] end = {2}, int64[1] start = {0}> {
        z = If(flag) <then_branch = a () => (float[?] p) { p = Neg(x) },
                      else_branch = b () => (float[?] q) { q = Abs(x) }>
        [cut] y = Slice(z, start, end) }""")
    result = fixed(model, {"x": (5,)}).check().check(flag=False, end=np.int64([4]))
    assert result.report.blockers == ("Slice 'cut'",)


def test_before_ir_version_4_weights_listed_as_inputs_are_constants():
    text = "g (float[n] x, float[2] w) => (float[n] y) { root = Abs(w)  y = Mul(x, root) }"
    result = fixed(parse(text, opset=8, ir=3, w=noise(2)), {"x": (2,)}).check()
    assert [value.name for value in result.model.graph.input] == ["x"]
    assert result.operators == {"Mul": 1}
