"""The sizes of Slice, Split and Range."""

import math
from typing import NamedTuple

import onnx_ir as ir

from shapebench.graph.nodes import attribute, operand
from shapebench.graph.shapes.sizes import (
    CannotRun,
    Dims,
    Size,
    at_least,
    axes_of,
    exact_quotient,
    is_static,
    show,
    tidy,
)
from shapebench.graph.shapes.state import InferenceState

END = 2**63 - 1
_TO_THE_END = (2**31 - 1, END)


class Cut(NamedTuple):
    """What a Slice takes of one axis, as it is written."""

    start: Size
    end: Size
    step: Size

    def indices(self, size: int) -> range:
        """Python's slices clamp differently when they run backward."""
        start, end = (index + size if index < 0 else index for index in (self.start, self.end))
        if self.step > 0:
            return range(min(max(start, 0), size), min(max(end, 0), size), self.step)
        # To the specification this end gives nothing; a real run goes all the way back.
        end = -1 if self.end in _TO_THE_END else min(max(end, -1), size - 1)
        return range(min(max(start, 0), size - 1), end, self.step)


def cuts(node: ir.Node, rank: int, state: InferenceState) -> dict[int, Cut] | None:
    """A Slice's work by axis, or None if even the axes are unknown."""
    starts, ends = state.sizes(node, 1, "starts"), state.sizes(node, 2, "ends")
    if starts is None or ends is None:
        return None
    has_axes = operand(node, 3) is not None or "axes" in node.attributes
    axes = state.ints(node, 3, "axes") if has_axes else range(len(starts))
    steps = state.sizes(node, 4) if operand(node, 4) else [1] * len(starts)
    if axes is None or steps is None:
        return None
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise CannotRun(f"cannot slice from {show(starts)} to {show(ends)} by {show(steps)}")
    return dict(zip(axes_of(axes, rank), map(Cut, starts, ends, steps), strict=True))


def sliced(node: ir.Node, dims: Dims, state: InferenceState) -> Dims:
    if (by_axis := cuts(node, len(dims), state)) is None:
        return (None,) * len(dims)
    return tuple(
        _length(by_axis[axis], size, state) if axis in by_axis else size
        for axis, size in enumerate(dims)
    )


def _length(cut: Cut, size: Size, state: InferenceState) -> Size:
    if is_static((*cut, size)):
        return len(cut.indices(size))
    if None in cut or size is None:
        return None
    if cut.step == -1 and cut.start == -1 and at_least(-cut.end, _TO_THE_END[0]):
        return size
    if isinstance(cut.step, int) and cut.step > 0:
        start, end = (_clamped(index, size, state) for index in (cut.start, cut.end))
        if start is not None and end is not None:
            span = tidy(end - start)
            if start == 0 or end == size or at_least(span, 0):
                return state.symbols.floor_quotient(span + cut.step - 1, cut.step)
    return state.symbols.named("slice", cut, size)


def _clamped(index: Size, size: Size, state: InferenceState) -> Size:
    if at_least(index, _TO_THE_END[0]):
        return size
    if at_least(-index, _TO_THE_END[0]):
        return 0
    if at_least(index, 0):
        return state.symbols.least(index, size)
    if at_least(-index, 1):
        return tidy(size - state.symbols.least(-index, size))
    return None


def split(node: ir.Node, dims: Dims, state: InferenceState) -> list[Dims]:
    [axis] = axes_of([attribute(node, "axis", 0)], len(dims))
    count, whole = len(node.outputs), dims[axis]
    parts = state.sizes(node, 1, "split")
    if operand(node, 1) is None and not parts:
        if isinstance(whole, int) and "num_outputs" in node.attributes:
            most = -(-whole // count)
            parts = [most] * (count - 1) + [whole - most * (count - 1)]
        elif isinstance(whole, int):
            parts = [whole // count] * count
        else:
            parts = [exact_quotient(whole, count)] * count
    parts = parts or [None] * count
    if len(parts) != count or (is_static((*parts, whole)) and sum(parts) != whole):
        raise CannotRun(f"cannot split axis {axis} of {show(dims)} into {show(parts)}")
    return [(*dims[:axis], part, *dims[axis + 1 :]) for part in parts]


def range_length(node: ir.Node, dims: Dims, state: InferenceState) -> Dims:
    arrays = [state.small(value) for value in node.inputs]
    known = [array.item() for array in arrays if array is not None and array.size == 1]
    if len(known) == 3 and known[2] == 0:
        raise CannotRun("has a step of 0")
    if len(known) == 3 and is_static(known):
        return (len(range(*known)),)
    if len(known) == 3 and math.isfinite(count := (known[1] - known[0]) / known[2]):
        return (max(math.ceil(count), 0),)  # In double precision, unlike ONNX's inference.
    start, limit, step = ((state.sizes(node, index) or [None])[0] for index in range(3))
    if None in (start, limit, step):
        return (None,)
    if isinstance(step, int) and step > 0 and at_least(span := tidy(limit - start), 0):
        return (state.symbols.floor_quotient(span + step - 1, step),)
    return (state.symbols.named("range", start, limit, step),)
