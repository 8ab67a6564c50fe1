"""Attend to the old and the new tokens apart, so that the cache is never copied.

An export appends to its cache, and then repeats it for grouped heads, transposes it and scales it.
"""

import math
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, op, operands, required
from shapebench.graph.operators import RESHAPING
from shapebench.graph.passes.editor import Editor, Replacement, Rewrite
from shapebench.graph.shapes.state import InferenceState

MOVING = frozenset({*RESHAPING, "Identity", "Transpose", "Expand"})
SCALING = ("Mul", "Div")

Axes = Mapping[ir.Value, int]
"""For each input of the cache, the axis of its tokens."""


def appended_to(value: ir.Value, axes: Axes) -> tuple[ir.Value, ir.Value] | None:
    """The past and the new entries, if the value is those two joined."""
    node = value.producer()
    if node is None or op(node) != "Concat" or len(node.inputs) != 2:
        return None
    past, new = operands(node)
    return (past, new) if past in axes else None


def splitting(axes: Axes, mask: ir.Value | None) -> Rewrite:
    """With a `mask`, which the graph does not read itself, the padding is hidden here too."""

    def split_attention(node: ir.Node, edit: Editor) -> Replacement:
        left, value, steps = required(node), required(node, 1), list[ir.Node]()
        while (source := value.producer()) and _only_rearranges(source, edit.state):
            steps.insert(0, source)
            value = required(source)
        if (pair := appended_to(value, axes)) is None:
            return None
        values = (pair[0], value, left, node.outputs[0], *(step.outputs[0] for step in steps))
        if None in (shapes := [_sizes(each, edit.state) for each in values]):
            return None
        past, whole, own, result, *moved = (shape or () for shape in shapes)
        if axes[pair[0]] != len(past) - 2 or past[-1] != whole[-1] or own[:-2] != result[:-2]:
            return None

        # Where each number ends up tells what the steps do, however they are written.
        places = np.arange(math.prod(whole), dtype=np.int32).reshape(whole)
        found, heads = _moved(places, steps, moved), math.prod(whole[:-2])
        if heads > 1 and found.shape[:-2] != own[:-2]:
            return None
        are_keys = _repeats(found, places.swapaxes(-1, -2), heads)
        if not (are_keys or _repeats(found, places, heads)):
            return None

        for step in (step for step in steps if op(step) in SCALING):
            left = edit.add(op(step), left, required(step, 1))
        # The heads that share an entry are stacked as more rows.
        left = edit.add("Reshape", left, edit.ints([*whole[:-2], -1, own[-1]]))
        if are_keys:
            joined = _scores(left, pair, len(whole), edit)
        else:
            sizes = [past[-2], whole[-2] - past[-2]]
            weights = edit.with_ints("Split", left, 2, split=sizes, axis=-1)
            mixed = (edit.add("MatMul", *each) for each in zip(weights, pair, strict=True))
            joined = edit.add("Add", *mixed)
        joined = edit.add("Reshape", joined, edit.ints(result))
        return _masked(joined, mask, pair[0], edit) if are_keys and mask else joined

    return split_attention


def _only_rearranges(node: ir.Node, state: InferenceState) -> bool:
    if op(node) not in SCALING:
        return op(node) in MOVING
    factor = state.small(required(node, 1))
    return factor is not None and factor.size == 1


def _sizes(value: ir.Value, state: InferenceState) -> tuple[int, ...] | None:
    shape = state.shape(value) or ()
    sizes = tuple(size for size in shape if isinstance(size, int))
    return sizes if len(sizes) == len(shape) > 1 else None


def _moved(places: Array, steps: list[ir.Node], shapes: list[tuple[int, ...]]) -> Array:
    for step, shape in zip(steps, shapes, strict=True):
        if op(step) == "Transpose":
            places = places.transpose(attribute(step, "perm"))
        elif op(step) == "Expand":
            places = np.broadcast_to(places, shape)
        else:
            places = places.reshape(shape)
    return places


def _repeats(found: Array, matrices: Array, heads: int) -> bool:
    """Whether it has each head's matrix in turn, some number of times."""
    rows = matrices.shape[-2:]
    if found.shape[-2:] != rows:
        return False
    return bool((found.reshape(heads, -1, *rows) == matrices.reshape(heads, 1, *rows)).all())


def _scores(queries: ir.Value, keys: tuple[ir.Value, ...], rank: int, edit: Editor) -> ir.Value:
    order = [*range(rank - 2), rank - 1, rank - 2]
    parts = [edit.add("MatMul", queries, edit.add("Transpose", k, perm=order)) for k in keys]
    return edit.add("Concat", *parts, axis=-1)


def _masked(scores: ir.Value, mask: ir.Value, past: ir.Value, edit: Editor) -> ir.Value:
    assert past.dtype is not None
    shown, hidden = (
        edit.state.constant(np.array(bias, past.dtype.numpy())) for bias in (0, past.dtype.min / 2)
    )
    is_real = edit.add("Cast", mask, to=int(ir.DataType.BOOL))
    return edit.add("Add", scores, edit.add("Where", is_real, shown, hidden))
