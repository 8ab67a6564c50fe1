"""Shapes through If, Loop, Scan and SequenceMap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, operand, operands, required
from shapebench.graph.shapes.sizes import (
    CannotRun,
    Dims,
    Size,
    at_least,
    axes_of,
    is_static,
    symbols_in,
)
from shapebench.graph.shapes.state import InferenceState

Visit = Callable[[ir.Graph], None]
"""Infers the shapes of a subgraph whose inputs' are set, and perhaps simplifies it."""

_REHEARSAL_NODES = 20_000
"""How many nodes are stepped through, at most, to find out what a loop does."""


def branch_of(node: ir.Node, condition: bool) -> ir.Graph:
    graph: ir.Graph = attribute(node, "then_branch" if condition else "else_branch")
    return graph


def decision(value: ir.Value | None, state: InferenceState) -> bool | None:
    array = state.small(value)
    return None if array is None or array.size != 1 else bool(array.item())


def infer_if(node: ir.Node, state: InferenceState, visit: Visit) -> None:
    if (decided := decision(node.inputs[0], state)) is not None:
        visit(branch := branch_of(node, decided))
        for inner, outer in zip(branch.outputs, node.outputs, strict=True):
            state.copy(inner, outer)
        return
    mark, live = len(state.symbols.made), []
    state.failing_branches.pop(node, None)
    for condition in (True, False):
        try:
            visit(branch := branch_of(node, condition))
            live.append(branch)
        except CannotRun as error:
            if node in state.failing_branches:
                raise
            state.failing_branches[node] = condition, str(error)
    for place, output in enumerate(node.outputs):
        ends = [branch.outputs[place] for branch in live]
        output.type = ends[0].type or ends[-1].type
        state.shapes[output] = _outside(_common(list(map(state.shape, ends))), mark, state)


@dataclass
class Course:
    """What a Loop does."""

    trips: Size
    states: list[Dims | None]
    """The dimensions that each carried value has in every trip."""
    outputs: list[Dims | None]


def infer_loop(node: ir.Node, state: InferenceState, visit: Visit | None, look: Visit) -> None:
    """Without `visit` only the outputs count: a second look would double the work at each level."""
    body: ir.Graph = attribute(node, "body")
    course = course_of(node, state, look)
    if visit:
        _enter_loop(node, course.states, state)
        visit(body)
    for inner, outer, dims in zip(body.outputs[1:], node.outputs, course.outputs, strict=False):
        outer.type, state.shapes[outer] = inner.type, dims


def course_of(node: ir.Node, state: InferenceState, look: Visit) -> Course:
    """Study a Loop without changing it."""
    body: ir.Graph = attribute(node, "body")
    mark, first = len(state.symbols.made), [state.shape(value) for value in node.inputs[2:]]
    states = _with_sequences_filled(node, first, state, look)
    while True:  # Each round forgets a size that the body changes, until the rest hold.
        _enter_loop(node, states, state)
        look(body)
        ends = [state.shape(value) for value in body.outputs[1:]]
        held = [_common(pair) for pair in zip(states, ends, strict=False)]
        if held == states:
            break
        states = held
    starts = True if operand(node, 1) is None else decision(node.inputs[1], state)
    limit = (state.sizes(node, 0) or [None])[0]
    trips = None
    if starts is False or (limit is not None and at_least(-limit, 0)):
        trips = 0
    elif starts and decision(body.outputs[0], state) and at_least(limit, 0):
        trips = limit
    rows = [_outside(dims, mark, state) for dims in ends[len(states) :]]
    finals = first if trips == 0 else states
    unsure = trips is None or any(dims is None or None in dims for dims in (*finals, *rows))
    runs = starts and (operand(node, 0) is None or (isinstance(limit, int) and limit > 0))
    if unsure and runs and (prewarmed := _rehearse(node, limit, state, look)):
        trips, ends = prewarmed[0], [_outside(dims, mark, state) for dims in prewarmed[1]]
        finals, rows = ends[: len(states)], ends[len(states) :]
    return Course(trips, states, [*finals, *(_stacked(dims, trips, 0) for dims in rows)])


def _with_sequences_filled(
    node: ir.Node, first: list[Dims | None], state: InferenceState, look: Visit
) -> list[Dims | None]:
    """Any shape is true of an empty sequence's tensors, so take what the first trip puts in."""
    body: ir.Graph = attribute(node, "body")
    empty = [place for place, value in enumerate(node.inputs[2:]) if value in state.empty]
    states = list(first)
    if empty:
        _enter_loop(node, first, state)
        state.empty.update(body.inputs[2 + place] for place in empty)
        look(body)
        for place in empty:
            states[place] = state.shape(body.outputs[1 + place])
    return states


def _rehearse(
    node: ir.Node, limit: int | None, state: InferenceState, look: Visit
) -> tuple[int, list[Dims | None]] | None:
    """Step through a loop whose every decision is known: its trips, and its last trip's shapes."""
    body: ir.Graph = attribute(node, "body")
    carried = [ir.Value() for _ in node.inputs[2:]]
    sources = [required(node, place) for place in range(2, len(node.inputs))]
    for trip in range(_REHEARSAL_NODES // max(len(body), 1)):
        # By way of copies, as one carried value may go on to be another.
        for source, copy in zip(sources, carried, strict=True):
            state.copy(source, copy)
        _enter_loop(node, [None] * len(carried), state)
        for copy, target in zip(carried, body.inputs[2:], strict=True):
            state.copy(copy, target)
        state.arrays[body.inputs[0]] = np.full(state.shape(body.inputs[0]) or (), trip, np.int64)
        look(body)
        again = decision(body.outputs[0], state)
        if again is False or trip + 1 == limit:
            return trip + 1, [state.shape(value) for value in body.outputs[1:]]
        if again is None:
            break
        sources = list(body.outputs[1 : 1 + len(carried)])
    return None


def _enter_loop(node: ir.Node, states: Sequence[Dims | None], state: InferenceState) -> None:
    body: ir.Graph = attribute(node, "body")
    if len(body.inputs) != len(states) + 2 or len(body.outputs) <= len(states):
        raise CannotRun("has a body that does not match its inputs")
    counter, condition, *carried = body.inputs
    for value, dtype in ((counter, ir.DataType.INT64), (condition, ir.DataType.BOOL)):
        # A runtime gives these the rank that the body declares.
        dims = (1,) if value.shape is not None and len(value.shape) == 1 else ()
        _enter(value, ir.TensorType(dtype), dims, state)
    state.arrays[condition] = np.full(state.shape(condition) or (), True)  # Or it would not run.
    for value, source, entering in zip(carried, node.inputs[2:], states, strict=True):
        _enter(value, source.type if source else None, entering, state)


def infer_scan(node: ir.Node, state: InferenceState, visit: Visit) -> None:
    """Scan from opset 9 on. Its states keep their shapes, by definition."""
    body: ir.Graph = attribute(node, "body")
    mark, states = len(state.symbols.made), len(node.inputs) - attribute(node, "num_scan_inputs")
    input_axes = attribute(node, "scan_input_axes") or [0] * len(node.inputs)
    output_axes = attribute(node, "scan_output_axes") or [0] * len(node.outputs)
    trips = None
    for place, (outer, inner) in enumerate(zip(operands(node), body.inputs, strict=True)):
        dims = state.shape(outer)
        if place >= states and dims is not None:
            [axis] = axes_of([input_axes[place - states]], len(dims))
            trips = trips if isinstance(trips, int) else dims[axis]
            dims = dims[:axis] + dims[axis + 1 :]
        _enter(inner, outer.type, dims, state)
    visit(body)
    for place, (inner, outer) in enumerate(zip(body.outputs, node.outputs, strict=True)):
        outer.type = inner.type
        if place < states:
            state.shapes[outer] = state.shape(node.inputs[place])
        else:
            row = _outside(state.shape(inner), mark, state)
            state.shapes[outer] = _stacked(row, trips, output_axes[place - states])


def infer_opaque(body: ir.Graph, state: InferenceState, visit: Visit) -> None:
    """A subgraph of which nothing is known but the types that it declares."""
    for value in body.inputs:
        _enter(value, value.type, None, state)
    visit(body)


def _enter(
    value: ir.Value, kind: ir.TypeProtocol | None, dims: Dims | None, state: InferenceState
) -> None:
    state.forget(value)
    value.type = kind or value.type
    if dims is not None and (isinstance(value.type, ir.TensorType) or is_static(dims)):
        state.shapes[value] = tuple(state.symbols.fresh() if dim is None else dim for dim in dims)


def _common(shapes: Sequence[Dims | None]) -> Dims | None:
    first = shapes[0]
    if first is None or any(dims is None or len(dims) != len(first) for dims in shapes):
        return None
    columns = zip(*(dims or () for dims in shapes), strict=True)
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns)


def _outside(dims: Dims | None, mark: int, state: InferenceState) -> Dims | None:
    """Without the symbols made since `mark`, which mean nothing outside their subgraph."""
    inner = set(state.symbols.made[mark:])
    return None if dims is None else tuple(None if symbols_in(dim) & inner else dim for dim in dims)


def _stacked(row: Dims | None, count: Size, axis: int) -> Dims | None:
    if row is None:
        return None
    [axis] = axes_of([axis], len(row) + 1)
    return (*row[:axis], count, *row[axis:])
