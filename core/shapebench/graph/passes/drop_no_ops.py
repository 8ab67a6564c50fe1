"""Remove operators that hand back their input."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, bodies, is_random, op, operands, required
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.passes.pin_outputs import is_pin
from shapebench.graph.shapes import slices
from shapebench.graph.shapes.state import InferenceState

# The operand that changes nothing, and whether it may also come first.
_NEUTRAL = {
    "Add": (0, True),
    "Sub": (0, False),
    "Mul": (1, True),
    "Div": (1, False),
    "Pow": (1, False),
    "And": (1, True),
    "Or": (0, True),
    "Xor": (0, True),
}
_SHOWING_SIGN = {("Div", 1), ("Reciprocal", 0), ("Pow", 0), ("BitCast", 0)}
_BLIND_TO_SIGN = ("Softmax", "LogSoftmax", "Sigmoid", "Exp", "Abs", "Equal", "Less", "Greater")
_FARTHEST = 64


def _whole_slice(node: ir.Node, state: InferenceState) -> bool:
    cuts = slices.cuts(node, len(state.shape(node.inputs[0]) or ()), state)
    return cuts is not None and all(cut.step == 1 for cut in cuts.values())


def _in_order(node: ir.Node, state: InferenceState) -> bool:
    order = list(attribute(node, "perm") or reversed(range(len(state.shape(node.inputs[0]) or ()))))
    return order == sorted(order)


def _no_padding(node: ir.Node, state: InferenceState) -> bool:
    pads = state.ints(node, 1, "pads")
    return pads is not None and not any(pads)


# What else must hold of an operator whose output has the type and the shape of its input.
_IDLE: dict[str, Callable[[ir.Node, InferenceState], bool]] = {
    **dict.fromkeys(
        ["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile"], lambda node, state: True
    ),
    **dict.fromkeys(
        ["Concat", "Sum", "Mean", "Min", "Max"], lambda node, state: len(node.inputs) == 1
    ),
    "Split": lambda node, state: len(node.outputs) == 1,
    "Pad": _no_padding,
    "Slice": _whole_slice,
    "Transpose": _in_order,
}
OPERATORS = ("Identity", "Dropout", "Cast", "CastLike", "Where", *_IDLE, *_NEUTRAL)


def drop_no_ops(node: ir.Node, edit: Editor) -> Replacement:
    name, state, data = op(node), edit.state, required(node)
    output = node.outputs[0]
    if name == "Identity":
        return data
    if name == "Dropout":
        return None if is_random(node) or any(v.uses() for v in node.outputs[1:]) else data
    if name in ("Cast", "CastLike") and output.dtype is not None:
        if data.dtype == output.dtype:
            return data
        if name == "CastLike":  # So that the second operand, of which only the type counts, can go.
            return edit.add("Cast", data, to=int(output.dtype), **node.attributes)
    dims = state.shape(output)
    if dims is None:
        return None
    if name in _IDLE and dims == state.shape(data) and _IDLE[name](node, state):
        return data
    if name == "Concat":
        axis = attribute(node, "axis", 1)
        filled = [v for v in operands(node) if (state.shape(v) or dims)[axis] != 0]
        return edit.add_like(node, *filled) if 0 < len(filled) < len(node.inputs) else None
    chosen = _chosen(node, state) if name == "Where" else _beside_neutral(node, edit)
    return chosen if chosen is not None and state.shape(chosen) == dims else None


def _chosen(node: ir.Node, state: InferenceState) -> ir.Value | None:
    if not state.is_known(node.inputs[0]):
        return None
    condition = state.array(required(node))
    return node.inputs[1] if condition.all() else None if condition.any() else node.inputs[2]


def _beside_neutral(node: ir.Node, edit: Editor) -> ir.Value | None:
    if op(node) not in _NEUTRAL:
        return None
    neutral, commutes = _NEUTRAL[op(node)]
    for place in (1, 0) if commutes else (1,):
        array = edit.state.small(node.inputs[place])
        if array is None or not np.all(array == neutral):
            continue
        # -0.0 + 0.0 is 0.0, and 1 / x would show it.
        negative = np.signbit(array.astype(np.float64))
        keeps_sign = np.all(negative if op(node) == "Add" else ~negative)
        if array.dtype.kind in "biu" or keeps_sign or _hides_sign_of_zero(node.outputs[0], edit):
            return node.inputs[1 - place]
    return None


def _hides_sign_of_zero(value: ir.Value, edit: Editor) -> bool:
    """Whether all that follows from the value is the same for -0.0 as for 0.0."""
    pending, seen = [value], {value}
    while pending and len(seen) <= _FARTHEST:
        for user, place in pending.pop().uses():
            name = op(user)
            nested = user.graph is not edit.main and is_pin(user)
            to_text = name.startswith("Cast") and user.outputs[0].dtype in (
                None,
                ir.DataType.STRING,
            )
            if nested or to_text or user.domain or bodies(user) or (name, place) in _SHOWING_SIGN:
                return False
            if name not in _BLIND_TO_SIGN:
                pending += [output for output in user.outputs if output not in seen]
                seen.update(user.outputs)
    return not pending
