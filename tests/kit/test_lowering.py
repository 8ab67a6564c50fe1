"""The graph walker, with NumPy for a framework. The plugins' tests cover its helpers."""

import numpy as np
import onnx_ir as ir
import pytest

from shapebench.backend import Unsupported
from shapebench.lowering import lower, plain, require_types, variadic
from shapebench.testing.harness import parse, suited

RULES = {
    "ArgMax": lambda node: np.argmax(node[0], node["axis"], keepdims=node["keepdims"]),
    "If": lambda node: [*map(node.branch, ["else_branch", "then_branch"])][node[0]](),
    "Max": variadic(np.maximum),
    "Mul": plain(np.multiply),
    "ReduceSum": lambda node: node[0].sum(tuple(node.axes()), keepdims=node["keepdims"]),
    "Split": lambda node: node[0][:1],
}
X = np.float32([1, 5])


def run(text, *inputs):
    return lower(suited(parse(text), {}, range(18, 19)).graph, inputs, RULES, np.asarray)


def test_rules_get_operands_constants_and_default_attributes():
    text = """g (float[2] x, float[2] z) => (float[2] m, int64[1] y) <float c = {3}> {
        m = Max(x, c, z)  y = ArgMax(m) }"""
    m, y = run(text, X, np.float32([9, 0]))
    assert m.tolist() == [9, 5] and y.tolist() == [0]


@pytest.mark.parametrize(("flag", "want"), [(True, [1, 25]), (False, [2, 10])])
def test_a_branch_reads_the_values_around_it(flag, want):
    text = """g (float[2] x, bool flag) => (float[2] y) <float two = {2}> { y = If(flag) <
        then_branch = a () => (float[2] p) { p = Mul(x, x) },
        else_branch = b () => (float[2] q) { q = Mul(x, two) }> }"""
    assert run(text, X, flag)[0].tolist() == want


@pytest.mark.parametrize(
    ("ports", "body", "reason"),
    [
        ("float[2] y", "t = Sin(x)  y = Cos(t)", "no rule for Cos, Sin"),
        ("int64[1] y", "y = ArgMax<select_last_index = 1>(x)", "attribute select_last_index=1"),
        ("float[1] y", "a, y = Split<num_outputs = 2>(x)", "its output 1 in use"),
    ],
)
def test_what_a_table_leaves_out_is_declined_by_name(ports, body, reason):
    with pytest.raises(Unsupported, match=reason):
        run(f"g (float[2] x) => ({ports}) {{ {body} }}", X)


def test_axes_that_are_not_constant_are_declined():
    model = parse("g (float[2] x, int64[1] axes) => (float[1] y) { y = ReduceSum(x, axes) }")
    with pytest.raises(Unsupported, match="input 1 that is not constant"):
        lower(ir.from_proto(model).graph, [X, np.array([0])], RULES, np.asarray)


def test_a_type_inside_the_graph_is_declined_by_name():
    text = (
        "g (float[2] x) => (float[2] y) { h = Cast<to = 10>(x)  n = Neg(h)  y = Cast<to = 1>(n) }"
    )
    with pytest.raises(Unsupported, match="'h' has the type float16"):
        require_types(suited(parse(text), {}, range(18, 19)).graph, {"float32"})
