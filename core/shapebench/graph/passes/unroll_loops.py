"""Replace a Loop or Scan whose trip count is certain with that many copies of its body.

Not if the body draws random numbers from a seed: every copy would draw the same ones.
"""

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, is_random, op, operands
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.shapes.control import course_of
from shapebench.graph.shapes.infer import look
from shapebench.graph.shapes.sizes import axes_of, is_static

OPERATORS = ("Loop", "Scan")
MOST_NODES = 100_000


def unroll_loops(node: ir.Node, edit: Editor) -> Replacement:
    return _unroll_loop(node, edit) if op(node) == "Loop" else _unroll_scan(node, edit)


def unroll_sequence_loops(node: ir.Node, edit: Editor) -> Replacement:
    """A sequence that a loop carries can be lowered in no other way."""
    carries = any(isinstance(value.type, ir.SequenceType) for value in operands(node))
    return _unroll_loop(node, edit) if carries else None


def _can_copy(body: ir.Graph, trips: object) -> bool:
    nodes = list(body.all_nodes())
    seeded = any(is_random(node) and "seed" in node.attributes for node in nodes)
    return isinstance(trips, int) and trips * len(nodes) <= MOST_NODES and not seeded


def _unroll_loop(node: ir.Node, edit: Editor) -> Replacement:
    state, body = edit.state, attribute(node, "body")
    course = course_of(node, state, lambda graph: look(graph, state))
    if not _can_copy(body, course.trips):
        return None
    states = [value for value in node.inputs[2:] if value is not None]
    if course.trips == 0:
        rows = list(
            zip(course.outputs[len(states) :], body.outputs[len(states) + 1 :], strict=True)
        )
        if not all(is_static(dims) and row.dtype for dims, row in rows):
            return None
        return [*states, *(state.constant(np.zeros(d or (), row.dtype.numpy())) for d, row in rows)]
    counter, condition = (state.shape(value) or () for value in body.inputs[:2])
    going = state.constant(np.full(condition, True))
    trips = []
    for trip in range(course.trips):
        number = state.constant(np.full(counter, trip, np.int64))
        outputs = edit.splice(body, [number, going, *states])[1:]
        states = outputs[: len(states)]
        trips.append(outputs[len(states) :])
    return [*states, *(edit.stack(column, 0) for column in zip(*trips, strict=True))]


def _unroll_scan(node: ir.Node, edit: Editor) -> Replacement:
    state, body, count = edit.state, attribute(node, "body"), attribute(node, "num_scan_inputs")
    states, scanned = operands(node)[:-count], operands(node)[-count:]
    shapes = [state.shape(value) for value in (*scanned, *node.outputs[len(states) :])]
    if state.opset < 9 or None in shapes:
        return None

    def setting(name: str) -> list[int]:
        gathered = len(shapes) - count
        inputs = attribute(node, f"scan_input_{name}") or [0] * count
        return [*inputs, *(attribute(node, f"scan_output_{name}") or [0] * gathered)]

    axes = [axes_of([a], len(d or ()))[0] for a, d in zip(setting("axes"), shapes, strict=True)]
    backward = setting("directions")
    length = (shapes[0] or ())[axes[0]]
    if not _can_copy(body, length) or length == 0:
        return None
    trips = []
    for trip in range(length):
        rows = [
            edit.add("Gather", value, edit.ints(length - 1 - trip if back else trip), axis=axis)
            for value, axis, back in zip(scanned, axes, backward, strict=False)
        ]
        outputs = edit.splice(body, [*states, *rows])
        states = outputs[: len(states)]
        trips.append(outputs[len(states) :])
    columns = zip(zip(*trips, strict=True), axes[count:], backward[count:], strict=True)
    stacks = [edit.stack(rows[:: -1 if back else 1], axis) for rows, axis, back in columns]
    return [*states, *stacks]
