"""Picking values by position. An index out of range is an error, never a stray read."""

import numpy as np
from tvm import tirx

from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.schedules.checks import checked
from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.maps import (
    Index,
    Memory,
    indexed,
    pointwise,
    positions,
    scalar,
    take,
)
from shapebench_tvm.compiler.tensors.scalars import Expr, like, select
from shapebench_tvm.compiler.tensors.sizes import Size, expression
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


def _checked(op: Op, indices: Tensor, size: Size) -> Tensor:
    """The indices, counted from the start."""
    extent = f"{-size} to {size - 1}" if sizes.is_fixed(size) else "its axis"
    problem = f"{op.label} got an index outside {extent}"
    if indices.array is not None and sizes.is_fixed(size):
        array = indices.array.astype("int64")
        sizes.require(bool(np.all((-size <= array) & (array < size))), problem)
        return constant(array % max(size, 1))

    def from_start(i: Expr) -> tuple[Expr, Expr]:
        i = scalars.cast(i, "int64")
        i = select(i < 0, i + size, i)
        return i, tirx.And(i >= 0, i < expression(size))

    return checked(indices, from_start, "IndexError", problem, "int64")


def _gather(op: Op) -> Tensor:
    x, indices, axis = op[0], op[1], op.axis(0)
    size = x.shape[axis]
    if indices.array is not None and indices.array.size == 1:
        i = int(indices.array.item())
        problem = f"{op.label} has the index {i}, which is outside its axis"
        sizes.require(expression(size) > max(i, -i - 1), problem)
        picked = x.pick(axis, i + size if i < 0 else i)
        return picked.split_as([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])
    return take(x, axis, _checked(op, indices, size))


def element_indices(op: Op) -> Tensor:
    """Each stands for a place along one axis. Its own place gives the others."""
    x, axis = op[0], op.axis(0)
    indices = _checked(op, op[1], x.shape[axis])
    for other in set(range(x.rank)) - {axis}:
        fits = expression(indices.shape[other]) <= expression(x.shape[other])
        sizes.require(fits, f"the indices of {op.label} are larger than its data")
    return indices


def tuple_indices(op: Op, first_axis: int) -> list[Tensor]:
    """Those for each axis in turn."""
    if not sizes.is_fixed(depth := op[1].shape[-1]):
        raise op.refuse("indices of an open length")
    return [_checked(op, op[1].pick(-1, n), op[0].shape[first_axis + n]) for n in range(depth)]


def _gather_elements(op: Op) -> Tensor:
    x, axis, indices = op[0], op.axis(0), element_indices(op)

    def element(memory: Memory, at: Index) -> Expr:
        return memory.load(x, [*at[:axis], memory.load(indices, at), *at[axis + 1 :]])

    return indexed("gather", indices.shape, x.dtype, element, x, indices)


def _gather_nd(op: Op) -> Tensor:
    x, shared, (*outer, depth) = op[0], op.get("batch_dims", 0), op[1].shape
    for a, b in zip(x.shape[:shared], outer, strict=False):
        sizes.unify(a, b, f"the batches of {op.label} differ")
    parts = tuple_indices(op, shared)

    def element(memory: Memory, at: Index) -> Expr:
        picked = [memory.load(part, at[: len(outer)]) for part in parts]
        return memory.load(x, [*at[:shared], *picked, *at[len(outer) :]])

    return indexed("gather", [*outer, *x.shape[shared + depth :]], x.dtype, element, x, *parts)


def _one_hot(op: Op) -> Tensor:
    (depth,), rank = op.numbers(1), op[0].rank + 1
    depth, axis = int(depth) if isinstance(depth, float) else depth, op.axis(-1, rank)
    places = positions(depth).split_as([depth, *[1] * (rank - axis - 1)])

    def element(i: Expr, place: Expr, count: Expr, off: Expr, on: Expr) -> Expr:
        i = scalars.cast(i, "int64")
        return select(tirx.Or(tirx.EQ(i, place), tirx.EQ(i, place - count)), on, off)

    values = op[2].pick(0, 0), op[2].pick(0, 1)
    return pointwise(
        element, op[0].unsqueeze(axis), places, scalar(depth), *values, dtype=op[2].dtype
    )


def _triangle(op: Op) -> Tensor:
    x, keeps = op[0], tirx.GE if op.get("upper", 1) else tirx.LE
    rows, columns = positions(x.shape[-2]).unsqueeze(1), positions(x.shape[-1])

    def element(value: Expr, row: Expr, column: Expr, diagonal: Expr) -> Expr:
        return select(keeps(column - row, diagonal), value, like(value, 0))

    return pointwise(element, x, rows, columns, op.optional(1) or constant(0, "int64"))


RULES: Rules = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Trilu": _triangle,
}
