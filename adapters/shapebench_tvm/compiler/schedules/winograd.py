"""Convolutions by Winograd's method, which takes as few as a quarter of the multiplications.

Patches and filters are each transformed, so that a block of the result takes one product for each
place in its patch. Summed over channels, those are matrix products, which are transformed back.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.schedules.contraction import CACHE_LINE, contract
from shapebench_tvm.compiler.schedules.kernel import Anchor, CustomKernel, Finish, Kernel, ramp
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import pad
from shapebench_tvm.compiler.tensors.scalars import Expr, like
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Array, Tensor, constant

# By the side of a patch. Points near 1 lose least to rounding.
_POINTS = {1: [], 4: [0, 1, -1], 6: [0, 0.625, -0.625, 1.5, -1.5], 8: [0, 1, -1, 0.5, -0.5, 2, -2]}
_MOST_PLACES = 36  # In a patch. With more, rounding grows too far.
_MOST_VALUES = 2**23  # In a transformed image. More would come from memory, and take much of it.


@dataclass(frozen=True)
class Tiling:
    """How one axis of the result is divided into blocks."""

    size: int
    taps: int
    side: int

    @property
    def block(self) -> int:
        return self.side - self.taps + 1

    @property
    def count(self) -> int:
        return int(sizes.count_steps(self.size, self.block))

    def inside(self, start: Expr) -> Size:
        """How much of the block that starts there is part of the result."""
        return sizes.least(self.block, self.size - start) if self.size % self.block else self.block

    @functools.cached_property
    def matrices(self) -> tuple[Array, Array, Array]:
        """For patches, filters and blocks: Toom and Cook's, at the points and at infinity."""
        points = np.array(_POINTS[self.side], float)

        def evaluation(terms: int) -> Array:
            return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

        interpolation = np.linalg.inv(evaluation(self.side)).T.round(12)
        # Scaling the filters instead leaves a coefficient of 1 in each row.
        scales = np.array([row[np.flatnonzero(row)[-1]] for row in interpolation])[:, None]
        of_patches = (interpolation / scales).round(10)
        return of_patches, evaluation(self.taps) * scales, evaluation(self.block).T


def best_tiling(
    cpu: CpuTarget, batch: int, image: Sequence[int], w: Array
) -> Sequence[Tiling] | None:
    """The cheapest by a rough count of cycles, if that clearly pays."""
    filters, depth, *taps = map(int, w.shape)
    per_product: float = depth * filters / (2 * cpu.lanes)

    def cycles(axes: Sequence[Tiling]) -> float:
        places = math.prod(axis.side for axis in axes)
        products = batch * places * math.prod(axis.count for axis in axes)
        if places > _MOST_PLACES or products * max(depth, filters) > _MOST_VALUES:
            return math.inf
        streaming = 0.8 * places * depth * filters  # The weights come from memory.
        return max(products * per_product, streaming) + 8 * products * (depth + filters) / cpu.lanes

    choices = [
        [Tiling(size, n, side) for side in _POINTS if (side > n > 1) or side == n == 1]
        for size, n in zip(image, taps, strict=True)
    ]
    best = min(itertools.product(*choices), key=cycles, default=None)
    direct = batch * math.prod(image) * math.prod(taps) * per_product
    return (
        best if best and min(depth, filters) >= cpu.lanes and cycles(best) < 0.8 * direct else None
    )


def convolve(
    cpu: CpuTarget, x: Tensor, w: Array, before: Sequence[int], axes: Sequence[Tiling]
) -> Tensor:
    """From [batch, channel, height, width], with that padding `before` it."""
    margins = [
        (start, axis.count * axis.block + axis.taps - 1 - size - start)
        for axis, size, start in zip(axes, x.shape[2:], before, strict=True)
    ]
    order = None if sizes.is_one(x.strides[1]) else [0, 2, 3, 1]
    x = pad(x, [(0, 0), (0, 0), *margins], constant(0, x.dtype), order).move(1, -1)
    patches, (down, across) = _transformed_patches(x, axes), axes
    filters = np.kron(down.matrices[1], across.matrices[1]) @ w.reshape(-1, w[0, 0].size).T
    right = constant(filters.reshape(-1, *w.shape[:2]), x.dtype)
    products = contract(cpu, "winograd", patches.unsqueeze(2, len(w)), right, (1, 1), row_axis=0)
    shape = [down.side, across.side, x.shape[0], down.count, across.count, len(w)]
    return _blocks(products.split_as(shape), axes).move(-1, 1)


def _transform(
    k: Kernel, down: Array, across: Array, element: Callable[[int, Expr], Expr]
) -> Callable[[Expr], list[Expr]]:
    """Apply one matrix down the columns. The result applies the other along a row."""
    (rows, height), columns = down.shape, across.shape[1]
    half, lanes = k.local("float32", rows, columns, k.cpu.lanes), ramp(0, k.cpu.lanes)
    with k.loop(columns) as j:
        for i, value in enumerate(_combined(k, down, [element(i, j) for i in range(height)])):
            k.store(half, [i, j, lanes], value)
    return lambda i: _combined(k, across, [k.load(half, [i, j, lanes]) for j in range(columns)])


def _combined(k: Kernel, matrix: Array, values: Sequence[Expr]) -> list[Expr]:
    def row(weights: Array) -> Expr:
        first, *others = sorted(np.flatnonzero(weights).tolist(), key=lambda n: weights[n] != 1)
        total = values[first] * like(values[first], weights[first])
        for n in others:
            total = k.bind(values[n] * like(total, weights[n]) + total)
        return total

    return [*map(row, matrix)]


def _transformed_patches(x: Tensor, axes: Sequence[Tiling]) -> Tensor:
    """From [batch, height, width, channel] to [place in the patch, patch, channel]."""
    (batch, *_, channels), (down, across) = x.shape, axes
    patches, places = [batch, down.count, across.count], down.side * across.side

    def write(k: Kernel, out: Tensor) -> None:
        out, width = out.slice(-1, 0, places * channels), k.cpu.lanes
        out = out.split_as([*patches, down.side, across.side, channels])
        extents = [*patches, sizes.count_steps(channels, width)]
        with k.loops(extents, 4 * sizes.typical(out.size) / width) as (n, top, left, number):
            vector = k.vector(number, channels, width)

            def element(i: int, j: Expr) -> Expr:
                return k.load(x, [n, top * down.block + i, left * across.block + j, vector])

            row = _transform(k, down.matrices[0], across.matrices[0], element)
            with k.loop(down.side) as i:
                for j, value in enumerate(row(i)):
                    k.store(out, [n, top, left, i, j, vector], value)

    # With the gap, patches do not all fall into one set of the cache.
    shape = (sizes.product(patches), places * channels + CACHE_LINE)
    node = CustomKernel(shape=shape, dtype=x.dtype, name="winograd_in", reads=(x,), write=write)
    transformed = node.tensor.slice(-1, 0, places * channels)
    return transformed.split_as([shape[0], places, channels]).move(1, 0)


def _blocks(products: Tensor, axes: Sequence[Tiling]) -> Tensor:
    """From [*place in the patch, batch, *block, filter] to [batch, height, width, filter]."""
    (_, _, batch, *blocks, filters), (down, across) = products.shape, axes

    def write(k: Kernel, finish: Finish) -> None:
        width = k.cpu.lanes
        extents = [batch, *blocks, sizes.count_steps(filters, width)]
        with k.loops(extents, 4 * sizes.typical(products.size) / width) as (*block, number):
            vector, lanes = k.vector(number, filters, width), ramp(0, width)

            def element(i: int, j: Expr) -> Expr:
                return k.load(products, [i, j, *block, vector])

            row = _transform(k, down.matrices[2], across.matrices[2], element)
            line = k.local("float32", across.block, width)
            top, left = block[1] * down.block, block[2] * across.block
            with k.loop(down.inside(top)) as i:
                for j, value in enumerate(row(i)):
                    k.store(line, [j, lanes], value)
                with k.loop(across.inside(left)) as j:
                    finish([block[0], top + i, left + j, vector], k.load(line, [j, lanes]))

    shape, reads = (batch, down.size, across.size, filters), (products,)
    return Anchor(
        shape=shape, dtype="float32", name="winograd_out", reads=reads, write=write
    ).tensor
