"""Laying out a contraction's right operand in the order that its register tiles read it."""

import numpy as np

from shapebench_tvm.compiler.cpu_target import Tile
from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel, ramp
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import Index
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


def pack(x: Tensor, column_axis: int, tile: Tile) -> Tensor:
    """From [*batch, column, *depth] to [*batch, panel, *depth, vector, lane].

    Vectors that would pass the last column start early instead. Constants are packed now.
    """
    batch, columns, depth = x.shape[:column_axis], x.shape[column_axis], x.shape[column_axis + 1 :]
    for axis in range(column_axis):
        if sizes.is_zero(x.strides[axis]):
            x = x.slice(axis, 0, 1)
    panels = sizes.count_steps(columns, tile.columns)
    inner = (panels, *depth, tile.vectors, tile.width)
    if x.array is not None:
        starts = np.minimum(np.arange(panels * tile.vectors) * tile.width, columns - tile.width)
        chosen = (starts[:, None] + np.arange(tile.width)).reshape(panels, tile.columns)
        source = np.moveaxis(x.array, column_axis, -1)
        array = np.empty((*x.shape[:column_axis], panels, *depth, tile.columns), x.dtype)
        for panel, numbers in enumerate(chosen):
            np.moveaxis(array, column_axis, 0)[panel] = source[..., numbers]
        packed = constant(array.reshape(*x.shape[:column_axis], *inner))
        return packed.broadcast([*batch, *inner])

    def write(k: Kernel, out: Tensor) -> None:
        work = sizes.typical(out.size) / 4
        for width in k.widths(columns):
            narrow = width != tile.width
            extents = [*x.shape[:column_axis], 1 if narrow else panels, *depth]
            with k.loops(extents, work) as index, k.loop(columns if narrow else tile.vectors) as v:
                before, (panel, *after) = index[:column_axis], index[column_axis:]
                vector = k.vector(panel * tile.vectors + v, columns, width, spare=True)
                lanes = [0, v] if narrow else [v, ramp(0, width)]
                k.store(out, [*index, *lanes], k.load(x, [*before, vector, *after]))

    shape = (*x.shape[:column_axis], *inner)
    node = CustomKernel(shape=shape, dtype=x.dtype, name="pack", reads=(x,), write=write)
    return node.tensor.broadcast([*batch, *inner])


def packed_vector(
    panel: Expr, number: int, columns: Expr, depth: Index, reader: Tile, packed: Tile
) -> Index:
    """Where a panel's nth vector lies. Too few columns for one vector all lie in the first."""
    if reader.width == packed.width:
        return [panel, *depth, number, ramp(0, packed.width)]
    return [0, *depth, 0, columns]
