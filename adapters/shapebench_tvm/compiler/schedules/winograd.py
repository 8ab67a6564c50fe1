"""3 x 3 convolutions by Winograd's method, which takes as few as a quarter of the multiplications.

Patches and filters are each transformed, so that a block of the result takes one product for each
place in its patch. Summed over channels, those are matrix products, which are transformed back.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.schedules.contraction import contract
from shapebench_tvm.compiler.schedules.kernel import Anchor, CustomKernel, Finish, Kernel, ramp
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import pad
from shapebench_tvm.compiler.tensors.scalars import Expr, like
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Array, Tensor, constant

TAPS = 3
# By the side of a block. Points near 1 lose less to rounding than the usual 1 and 2.
_POINTS = {2: [0, 1, -1], 4: [0, 0.625, -0.625, 1.5, -1.5]}
_CACHE_LINE = 16
_MOST_VALUES = 2**23  # In a transformed image. More would come from memory, and take much of it.


def best_block(cpu: CpuTarget, batch: int, image: Sequence[int], depth: int, filters: int) -> int:
    """The side that is cheapest by a rough count of cycles, or 0 if none clearly pays."""

    def cycles(block: int) -> float:
        products = batch * math.prod(-(-n // block) for n in image) * (block + TAPS - 1) ** 2
        if products * max(depth, filters) > _MOST_VALUES:
            return math.inf
        streaming = (block + TAPS - 1) ** 2 * depth * filters * 0.8  # Weights come from memory.
        transforms = 8 * products * (depth + filters) / cpu.lanes
        return max(products * depth * filters / (2 * cpu.lanes), streaming) + transforms

    direct = batch * math.prod(image) * TAPS**2 * depth * filters / (2 * cpu.lanes)
    best = min(_POINTS, key=cycles)
    return best if min(depth, filters) >= cpu.lanes and cycles(best) < 0.8 * direct else 0


def convolve(
    cpu: CpuTarget, x: Tensor, w: Array, before: Sequence[int], image: Sequence[int], block: int
) -> Tensor:
    """From [batch, channel, height, width], with that padding `before` it, to such an `image`."""
    of_patch, of_filter, to_block = _matrices(block)
    blocks, side = [-(-n // block) for n in image], block + TAPS - 1
    after = [
        n * block + TAPS - 1 - size - start
        for n, size, start in zip(blocks, x.shape[2:], before, strict=True)
    ]
    margins = [(0, 0), (0, 0), *zip(before, after, strict=True)]
    x = pad(x, margins, constant(0, x.dtype), [0, 2, 3, 1]).move(1, -1)
    patches = _transformed_patches(x, of_patch, block, blocks)
    filters = np.kron(of_filter, of_filter) @ w.reshape(-1, TAPS**2).T
    right = constant(filters.reshape(side**2, *w.shape[:2]), x.dtype)
    products = contract(cpu, "winograd", patches.unsqueeze(2, len(w)), right, (1, 1), row_axis=0)
    products = products.split_as([side, side, x.shape[0], *blocks, len(w)])
    return _blocks(products, to_block, image).move(-1, 1)


@functools.cache
def _matrices(block: int) -> tuple[Array, Array, Array]:
    """Toom and Cook's: evaluate at the points and at infinity, multiply, and interpolate."""
    points = np.array(_POINTS[block], float)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(block + TAPS - 1)).T.round(12)
    # Scaling the filters instead leaves a coefficient of 1 in each row.
    scales = np.array([row[np.flatnonzero(row)[-1]] for row in interpolation])[:, None]
    return (interpolation / scales).round(10), evaluation(TAPS) * scales, evaluation(block).T


def _transform(
    k: Kernel, matrix: Array, element: Callable[[int, Expr], Expr], width: int
) -> Callable[[Expr], list[Expr]]:
    """Apply the matrix down the columns. The result applies it along a row."""
    rows, columns = matrix.shape
    half, lanes = k.local("float32", rows, columns, width), ramp(0, width)
    with k.loop(columns) as j:
        for i, value in enumerate(_combined(k, matrix, [element(i, j) for i in range(columns)])):
            k.store(half, [i, j, lanes], value)
    return lambda i: _combined(k, matrix, [k.load(half, [i, j, lanes]) for j in range(columns)])


def _combined(k: Kernel, matrix: Array, values: Sequence[Expr]) -> list[Expr]:
    def row(weights: Array) -> Expr:
        terms = sorted(
            ((w, v) for w, v in zip(weights, values, strict=True) if w),
            key=lambda term: term[0] != 1,
        )
        (weight, total), *rest = terms
        total = total if weight == 1 else total * like(total, weight)
        for weight, value in rest:
            total = k.bind(value * like(value, weight) + total)
        return total

    return [*map(row, matrix)]


def _transformed_patches(x: Tensor, matrix: Array, block: int, blocks: Sequence[int]) -> Tensor:
    """From [batch, height, width, channel] to [place in the patch, patch, channel]."""
    (batch, *_, channels), side = x.shape, len(matrix)

    def write(k: Kernel, out: Tensor) -> None:
        out, width = out.slice(-1, 0, side**2 * channels), k.cpu.lanes
        out = out.split_as([batch, *blocks, side, side, channels])
        extents = [batch, *blocks, sizes.count_steps(channels, width)]
        with k.loops(extents, 4 * sizes.typical(out.size) / width) as (n, down, across, number):
            vector = k.vector(number, channels, width)

            def element(i: int, j: Expr) -> Expr:
                return k.load(x, [n, down * block + i, across * block + j, vector])

            row = _transform(k, matrix, element, width)
            with k.loop(side) as i:
                for j, value in enumerate(row(i)):
                    k.store(out, [n, down, across, i, j, vector], value)

    # With the gap, patches do not all fall into one set of the cache.
    shape = (sizes.product([batch, *blocks]), side**2 * channels + _CACHE_LINE)
    node = CustomKernel(shape=shape, dtype=x.dtype, name="winograd_in", reads=(x,), write=write)
    patches = node.tensor.slice(-1, 0, side**2 * channels)
    return patches.split_as([shape[0], side**2, channels]).move(1, 0)


def _blocks(products: Tensor, matrix: Array, image: Sequence[int]) -> Tensor:
    """From [*place in the patch, batch, *block, filter] to [batch, height, width, filter]."""
    (_, _, batch, *blocks, filters), block = products.shape, len(matrix)

    def write(k: Kernel, finish: Finish) -> None:
        width = k.cpu.lanes
        extents = [batch, *blocks, sizes.count_steps(filters, width)]
        with k.loops(extents, 4 * sizes.typical(products.size) / width) as (
            n,
            down,
            across,
            number,
        ):
            vector, lanes = k.vector(number, filters, width), ramp(0, width)

            def element(i: int, j: Expr) -> Expr:
                return k.load(products, [i, j, n, down, across, vector])

            row, line = _transform(k, matrix, element, width), k.local("float32", block, width)
            top, left = down * block, across * block
            with k.loop(_inside(block, image[0], top)) as i:
                for j, value in enumerate(row(i)):
                    k.store(line, [j, lanes], value)
                with k.loop(_inside(block, image[1], left)) as j:
                    finish([n, top + i, left + j, vector], k.load(line, [j, lanes]))

    shape, reads = (batch, *image, filters), (products,)
    return Anchor(
        shape=shape, dtype="float32", name="winograd_out", reads=reads, write=write
    ).tensor


def _inside(block: int, size: int, start: Expr) -> Size:
    return sizes.least(block, size - start) if size % block else block
