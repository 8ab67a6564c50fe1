"""Make one node of two Transposes, of Slices on different axes, and of Casts that lose nothing."""

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, is_native, op, required
from shapebench.graph.passes.editor import Editor, Replacement, sole_source
from shapebench.graph.shapes import slices
from shapebench.graph.shapes.sizes import is_static

OPERATORS = ("Transpose", "Slice", "Cast", "Not")


def merge_chains(node: ir.Node, edit: Editor) -> Replacement:
    first = required(node).producer()
    if first is None or op(first) != op(node):
        return None
    origin = required(first)
    if op(node) == "Not":
        return origin
    if op(node) == "Cast":
        return edit.add_like(node, origin) if _is_lossless(first, node) else None
    if (dims := edit.state.shape(origin)) is None:
        return None
    if op(node) == "Slice":
        return _slices(first, node, len(dims), edit)
    inner, outer = (attribute(each, "perm") or range(len(dims))[::-1] for each in (first, node))
    return edit.add_like(node, origin, perm=[inner[axis] for axis in outer]) if dims else origin


def _is_lossless(first: ir.Node, second: ir.Node) -> bool:
    """Whether the second Cast gives the same without the first."""
    dtypes = [value.dtype for value in (required(first), first.outputs[0], second.outputs[0])]
    types = [dtype.numpy() for dtype in dtypes if dtype not in (None, ir.DataType.STRING) and dtype]
    if len(types) < 3 or not all(map(is_native, types)):
        return False
    source, middle, target = types
    if source.kind in "iu" and middle.kind == "f":
        # Floats hold only shorter integers exactly, and do not wrap around as integers do.
        return middle.itemsize > source.itemsize and bool(np.can_cast(source, target))
    if source.kind == "f" and target.kind in "iu":
        return False
    return bool(np.can_cast(source, middle))


def _slices(first: ir.Node, second: ir.Node, rank: int, edit: Editor) -> Replacement:
    inner, outer = (slices.cuts(each, rank, edit.state) for each in (first, second))
    if not inner or not outer or inner.keys() & outer.keys() or edit.state.opset < 10:
        return None
    cuts = dict(sorted((inner | outer).items()))
    if sole_source(required(second)) is None or not all(map(is_static, cuts.values())):
        return None
    starts, ends, steps = map(edit.ints, zip(*cuts.values(), strict=True))
    return edit.add_like(second, required(first), starts, ends, edit.ints(list(cuts)), steps)
