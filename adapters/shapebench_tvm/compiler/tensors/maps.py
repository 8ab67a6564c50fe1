"""Nodes whose every element is an expression. These fuse into whatever reads them in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Shape, Size, is_one, is_zero
from shapebench_tvm.compiler.tensors.tensor import Constant, Node, Tensor, constant

Index: TypeAlias = Sequence[Expr]
"""A position on each axis. Any of them may be a vector, for as many elements at once."""


class Memory(Protocol):
    def load(self, tensor: Tensor, index: Index) -> Expr: ...


@dataclass(eq=False, kw_only=True)
class Pointwise(Node):
    function: Callable[..., Expr]
    """From an element of each operand."""


@dataclass(eq=False, kw_only=True)
class Indexed(Node):
    element: Callable[[Memory, Index], Expr]


def pointwise(function: Callable[..., Expr], *operands: Tensor, dtype: str = "") -> Tensor:
    """Broadcast and apply. The result lies in memory as its leading operand does."""
    shape = broadcast_shape(*(x.shape for x in operands))
    operands = tuple(x.broadcast(shape) for x in operands)
    leader = max(operands, key=_claim_to_lead)
    order = list(range(len(shape))) if _repeats(leader) else leader.order
    leader, arranged = leader.permute(order), [x.permute(order) for x in operands]
    space = leader.shape
    if leader.is_flat:  # Only in the shape of the leader's node can the two fuse.
        views = [view for x in arranged if (view := x.view(leader.node.shape))]
        if len(views) == len(arranged):
            space, arranged = leader.node.shape, views
    dtype = dtype or operands[0].dtype
    node = Pointwise(shape=space, dtype=dtype, name="map", operands=(*arranged,), function=function)
    return node.tensor.split_as(leader.shape).unpermute(order)


def indexed(
    name: str,
    shape: Sequence[Size],
    dtype: str,
    element: Callable[[Memory, Index], Expr],
    *reads: Tensor,
    order: Sequence[int] | None = None,
) -> Tensor:
    """A tensor of `element(memory, index)`, whose axes lie in memory in the given order."""
    axes = list(range(len(shape)) if order is None else order)

    def stored(memory: Memory, index: Index) -> Expr:
        return element(memory, [sizes.expression(index[axes.index(a)]) for a in sorted(axes)])

    space = tuple(sizes.simplify(shape[axis]) for axis in axes)
    node = Indexed(shape=space, dtype=dtype, name=name, reads=reads, element=stored)
    return node.tensor.unpermute(axes)


def take(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """As in NumPy, for int64 indices that are known to be in range."""
    end, order = axis + indices.rank, list[int]()
    for old in x.order:
        order += range(axis, end) if old == axis else [old + (indices.rank - 1) * (old > axis)]

    def element(memory: Memory, at: Index) -> Expr:
        return memory.load(x, [*at[:axis], memory.load(indices, at[axis:end]), *at[end:]])

    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    return indexed("gather", shape, x.dtype, element, x, indices, order=order)


def per_channel(x: Tensor, rank: int) -> Tensor:
    """A vector that broadcasts along the second axis of a tensor of this rank."""
    return x.split_as([x.size, *[1] * (rank - 2)])


def positions(count: Size) -> Tensor:
    return indexed("range", [count], "int64", lambda _, index: index[0])


def scalar(value: Size, dtype: str = "int64") -> Tensor:
    if isinstance(value, int | float):
        return constant(value, dtype)
    return indexed("size", [], dtype, lambda *_: scalars.cast(value, dtype))


def astype(x: Tensor, dtype: str) -> Tensor:
    if x.dtype == dtype:
        return x
    if isinstance(x.node, Constant) and x.array is not None and not _repeats(x):
        return constant(x.array.astype(dtype))
    return pointwise(lambda value: scalars.cast(value, dtype), x, dtype=dtype)


def copy(x: Tensor) -> Tensor:
    """A node of its own, in row-major order."""
    whole = x.view(x.node.shape) if x.is_flat else None
    source = whole or x
    node = Pointwise(
        shape=source.shape, dtype=x.dtype, name="copy", operands=(source,), function=lambda v: v
    )
    return node.tensor.split_as(x.shape)


def flat(x: Tensor) -> Tensor:
    if x.is_flat:
        return x
    return copy(x) if x.array is None or _repeats(x) else constant(x.array)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    return x.view(shape) or flat(x).split_as(shape)


def broadcast_shape(*shapes: Sequence[Size]) -> Shape:
    """Open sizes that meet are taken to be equal, and the build checks it: none stretches."""
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if is_one(result[axis]):
                result[axis] = size
            elif not is_one(size):
                problem = "two sizes that meet in a broadcast differ, which a dynamic build forbids"
                result[axis] = sizes.unify(result[axis], size, problem)
    return tuple(result)


def _repeats(x: Tensor) -> bool:
    return any(is_zero(stride) for _, stride in x.runs())


def _claim_to_lead(x: Tensor) -> tuple[int, ...]:
    """The latest operand is the likeliest to have no other reader, and so to fuse."""
    return not _repeats(x), x.node.distance, x.permute(x.order).is_flat
