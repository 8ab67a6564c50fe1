"""Tensors put together from pieces: concatenation and padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Node, Tensor, constant

Piece = tuple[Sequence[Size], Tensor]
"""Where it starts on each axis, and its values."""


@dataclass(eq=False, kw_only=True)
class Concat(Node):
    places: tuple[Tensor, ...] = ()
    """The part of the node that each operand fills. Both have the same last axis."""


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    parts = [x for x in parts if not sizes.is_zero(x.size)] or [
        max(parts, key=lambda x: sizes.typical(x.shape[axis]))
    ]
    if len(parts) == 1:
        return parts[0]
    axis %= parts[0].rank
    shape = list(parts[0].shape)
    shape[axis], pieces = 0, list[Piece]()
    for x in parts:
        pieces.append(([shape[axis] if a == axis else 0 for a in range(x.rank)], x))
        for a, size in enumerate(x.shape):
            if a != axis:
                shape[a] = sizes.unify(shape[a], size, "the parts of a Concat do not fit together")
        shape[axis] = sizes.simplify(shape[axis] + x.shape[axis])
    # A part says nothing of where an axis lies if it has only one position on it.
    leader = max(parts, key=lambda x: (not sizes.is_one(x.shape[axis]), sizes.typical(x.size)))
    order = range(len(shape)) if sizes.is_one(leader.shape[axis]) else leader.order
    return _assemble("concat", shape, pieces, order)


def pad(
    x: Tensor,
    margins: Sequence[tuple[Size, Size]],
    fill: Tensor,
    order: Sequence[int] | None = None,
) -> Tensor:
    """Add a margin before and after each axis."""
    if all(sizes.is_zero(sizes.simplify(m)) for pair in margins for m in pair) and order is None:
        return x
    shape = [sizes.simplify(n + sum(pair)) for n, pair in zip(x.shape, margins, strict=True)]
    corner, extent, pieces = [0] * x.rank, list(shape), list[Piece]()
    order = order or x.order
    for axis in order:
        before, after = margins[axis]
        for start, size in [(0, before), (before + x.shape[axis], after)]:
            corner[axis], extent[axis] = start, size
            pieces.append((list(corner), fill.broadcast(extent)))
        corner[axis], extent[axis] = before, x.shape[axis]
    return _assemble("pad", shape, [*pieces, (corner, x)], order)


def _assemble(
    name: str, shape: Sequence[Size], pieces: Sequence[Piece], order: Sequence[int]
) -> Tensor:
    dtype = pieces[0][1].dtype
    pieces = [(corner, x) for corner, x in pieces if not sizes.is_zero(x.size)]
    if sizes.is_fixed(*shape) and all(x.array is not None for _, x in pieces):
        array = np.empty(shape, dtype)
        for corner, x in pieces:
            array[tuple(slice(c, c + n) for c, n in zip(corner, x.shape, strict=True))] = x.array
        return constant(array)

    order = sorted(order, key=lambda axis: not sizes.is_one(shape[axis]))
    node = Concat(shape=tuple(shape[axis] for axis in order), dtype=dtype, name=name)
    result = node.tensor.unpermute(order)
    for corner, x in pieces:
        place = result
        for axis, start in enumerate(corner):
            place = place.slice(axis, start, x.shape[axis])
        place, source = place.permute(order), x.permute(order)
        if source.is_flat and sizes.same_shape(source.node.shape[-1:], place.shape[-1:]):
            source = source.node.tensor  # So that it can be computed straight into its place.
        node.places, node.operands = (*node.places, place), (*node.operands, source)
        node.distance = max(node.distance, source.node.distance + 1)
    return result
