"""The static memory plan."""

import itertools

import onnx_ir as ir
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from graphs import declared, fixed, nodes_in, parse
from random_graphs import grown
from shapebench.graph.memory import plan_memory

VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
ELEMENTWISE = ("Add", "Sub", "Mul", "Max", "Relu", "Neg", "Tanh", "Cast", "Greater", "Not")


def plan_of(model):
    return plan_memory(ir.from_proto(model).graph)


def reads(node):
    inner = [each for attribute in node.attribute for each in nodes_in(attribute.g)]
    return {name for each in (node, *inner) for name in each.input}


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_no_tensor_is_overwritten_while_it_is_live(seed):
    """Replays the graph on the plan, with lifetimes taken from the graph and not from the plan."""
    model, sizes = grown(seed)
    model = fixed(model, {"x": tuple(sizes.values())}).model
    assume(plan := plan_of(model))
    nodes, places = model.graph.node, {each.name: each for each in plan.tensors}
    last = {name: step for step, node in enumerate(nodes) for name in reads(node)}
    last |= {value.name: len(nodes) for value in model.graph.output}
    bytes_of, live = {"x": "x"}, ["x"]
    for step, node in enumerate(nodes):
        made = [*node.output, *{f"{node.name} (subgraphs)"} & set(places)]
        bytes_of |= {name: name for name in made}
        if node.op_type in VIEWS and node.input[0] in bytes_of:
            bytes_of[made[0]] = bytes_of[node.input[0]]
        live = [name for name in live if last.get(name, -1) >= step] + made
        for old, new in itertools.combinations((places[name] for name in live), 2):
            if old.offset < new.offset + new.size and new.offset < old.offset + old.size:
                assert (old.offset, old.size) == (new.offset, new.size)
                spent = node.op_type in ELEMENTWISE and new.name in made and last[old.name] == step
                assert spent or bytes_of[old.name] == bytes_of[new.name]
    assert set(declared(model.graph)) - {t.name for t in model.graph.initializer} <= set(places)
    assert all(each.offset % plan.alignment == 0 for each in plan.tensors)
    assert max(each.offset + each.size for each in plan.tensors) <= plan.arena_bytes
    assert plan.lower_bound_bytes <= plan.arena_bytes <= plan.no_reuse_bytes


def test_a_chain_is_computed_in_place_but_never_over_an_input():
    model = parse("""g (float[256] x) => (float y) <int64[1] four = {4}> {
        a = Neg(x)  b = Exp(a)  [widest] c = Tile(b, four)  d = Tanh(c)
        y = ReduceMax<keepdims = 0>(d) }""")
    plan = plan_of(fixed(model).model)
    reuses = {each.name: each.reuses for each in plan.tensors}
    assert reuses == {"x": None, "a": None, "b": "a", "c": None, "d": "c", "y": None}
    assert (plan.arena_bytes, plan.lower_bound_bytes) == (5 * 1024, 5 * 1024)
    assert (plan.no_reuse_bytes, plan.peak_node) == (11 * 1024 + 64, "Tile 'widest'")


def test_a_tensor_whose_view_is_needed_later_is_not_computed_over():
    model = parse("""g (float[4, 4] x) => (float[1, 16] y) {
        a = Neg(x)  view = Flatten<axis = 0>(a)  b = Exp(a)
        top = ReduceMax(b)  y = Add(view, top) }""")
    reuses = {each.name: each.reuses for each in plan_of(fixed(model).model).tensors}
    assert (reuses["view"], reuses["b"]) == ("a", None)


def test_an_open_size_has_no_plan():
    assert plan_of(fixed(parse("g (float[3] x) => (int64[] y) { y = NonZero(x) }")).model) is None
