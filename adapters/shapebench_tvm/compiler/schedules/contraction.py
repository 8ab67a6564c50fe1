"""One schedule for matrix products, convolutions, pooling and sums down columns.

Each is `out[batch, row, column] = fold of (left, right) over depth`, on strided views. The result
is made a register tile at a time, and whatever is fused after it runs as the tile is stored.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from shapebench_tvm.compiler.cpu_target import CpuTarget, Tile
from shapebench_tvm.compiler.schedules.kernel import Anchor, Finish, Kernel, address, ramp
from shapebench_tvm.compiler.schedules.packing import pack, packed_vector
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import Index, pointwise
from shapebench_tvm.compiler.tensors.scalars import DOT, Expr, Fold, spread
from shapebench_tvm.compiler.tensors.sizes import Shape, Size, count_steps, typical
from shapebench_tvm.compiler.tensors.tensor import Dequantized, Node, Tensor, constant

_SCALAR_TILE = Tile(rows=4, vectors=2, width=1)
_FEW_TILES, _FEW_ROWS, _MANY_ROWS, _MANY_WEIGHTS = 4, 2, 256, 16384
_STREAMS = 4
CACHE_LINE = 16  # In values of 32 bits.


@dataclass(eq=False, kw_only=True)
class Contraction(Anchor):
    left: Tensor
    """[*batch, *rows, column, *depth]"""
    right: Tensor | None
    """[*batch, panel, *depth, vector, lane]"""
    fold: Fold
    tile: Tile
    batch: Shape
    rows: Shape
    depth: Shape
    row_axis: int
    """Where the node's shape has the rows, as one axis. The columns come last."""
    mask: Callable[[Index], Expr] | None


def contract(
    cpu: CpuTarget,
    name: str,
    left: Tensor,
    right: Tensor | None,
    ranks: tuple[int, int],
    fold: Fold = DOT,
    row_axis: int | None = None,
    mask: Callable[[Index], Expr] | None = None,
) -> Tensor:
    """Fold [*batch, *rows, column, *depth] with [*batch, column, *depth] over their depth.

    `ranks` counts the axes of the batch and of the rows. In memory, the rows come after
    `row_axis` axes of the batch: by default, all of them. `mask` says which places of the left
    operand take part.
    """
    outer, column = ranks[0], sum(ranks)
    if right is not None and (parts := _unscaled(right, outer + 1)):
        y, scales = contract(cpu, name, left, parts[0], ranks, fold, row_axis, mask), parts[1]
        rows_between = [*scales.shape[:outer], *[1] * ranks[1], scales.shape[-1]]
        return pointwise(operator.mul, y, scales.split_as(rows_between))
    batch, columns, result = left.shape[:outer], left.shape[column], left.shape[: column + 1]
    # Walk the depth as it lies in the left operand, in as few loops as possible.
    deep = [axis for axis in left.order if axis > column]
    rows, depth = left.runs(range(outer, column)), left.runs(deep)
    axes = list(zip(left.shape, left.strides, strict=True))
    if mask:  # It needs each axis by itself.
        rows, depth = axes[outer:column], [axes[axis] for axis in deep]
    left = left.strided([*axes[:outer], *rows, axes[column], *depth])
    height, extents = sizes.product(n for n, _ in rows), tuple(n for n, _ in depth)
    tile = replace(cpu, registers=cpu.registers - fold.registers).tile(
        height, columns, sizes.product(extents), sizes.is_zero(axes[column][1])
    )
    if right is not None:
        right = right.permute([*range(outer + 1), *(axis - ranks[1] for axis in deep)])
        panels = pack(right, outer, tile)
        right = panels.split_as([*panels.shape[: outer + 1], *extents, *panels.shape[-2:]])

    def mask_as_walked(at: Index) -> Expr:
        assert mask
        depth = (at[column + 1 + deep.index(axis)] for axis in sorted(deep))
        return mask([*at[: column + 1], *depth])

    row_axis = outer if row_axis is None else min(row_axis, outer)
    node: Contraction = Contraction(
        write=lambda k, finish: _write_tiles(k, node, finish),
        shape=(*batch[:row_axis], height, *batch[row_axis:], columns),
        dtype=left.dtype,
        name=name,
        reads=(left,) if right is None else (left, right),
        left=left,
        right=right,
        fold=fold,
        tile=tile,
        batch=batch,
        rows=tuple(n for n, _ in rows),
        depth=extents,
        row_axis=row_axis,
        mask=mask_as_walked if mask else None,
    )
    return node.tensor.move(row_axis, outer).split_as(result)


def _unscaled(weights: Tensor, kept: int) -> tuple[Tensor, Tensor] | None:
    """Integers take less room. They serve, if one scale holds for all the axes after `kept`."""
    if not isinstance(node := weights.node, Dequantized):
        return None
    if (scales := replace(weights, node=node.scales).array) is None or not scales.size:
        return None
    scales = scales.reshape(*scales.shape[:kept], -1)
    if (scales != scales[..., :1]).any():
        return None
    return replace(weights, node=node.integers), constant(scales[..., 0])


def _write_tiles(k: Kernel, node: Contraction, finish: Finish) -> None:
    height, columns = node.shape[node.row_axis], node.shape[-1]
    work = typical(node.tensor.size) * typical(sizes.product(node.depth)) / node.tile.width
    for width in k.widths(columns):
        tile = node.tile if width == node.tile.width else _SCALAR_TILE
        tiles, panels = count_steps(height, tile.rows), count_steps(columns, tile.columns)
        # A block of rows meets every panel in turn, and each panel stays in cache for the block.
        blocks = _count_blocks(k.cpu, node, tiles, panels)
        block_tiles = k.bind(count_steps(tiles, sizes.most(blocks, 1)))
        with k.loops([*node.batch, blocks, panels], work) as (*batch, block, panel):
            spare = not sizes.is_multiple(columns, tile.columns)
            numbers = [panel * tile.vectors + v for v in range(tile.vectors)]
            vectors = [k.vector(number, columns, width, spare) for number in numbers]
            with k.loop(sizes.least(block_tiles, tiles - block * block_tiles)) as turn:
                top = k.bind((block * block_tiles + turn) * tile.rows)
                where = _Place(batch, top, panel, vectors, turn, block_tiles)
                totals = k.local(node.dtype, tile.rows, tile.vectors, width)
                for part in _tiles_for(k, node, tile, height - top):
                    _accumulate(k, node, part, where, totals)
                whole = sizes.is_multiple(height, tile.rows)
                with k.loop(tile.rows if whole else sizes.least(tile.rows, height - top)) as i:
                    row = [*batch[: node.row_axis], top + i, *batch[node.row_axis :]]
                    for v, vector in enumerate(vectors):
                        finish([*row, vector], k.load(totals, [i, v, ramp(0, width)]))


@dataclass(frozen=True)
class _Place:
    batch: Sequence[Expr]
    top: Expr
    panel: Expr
    vectors: Sequence[Expr]
    turn: Expr
    turns: Size
    """This tile is the `turn`th of as many that use the same panel."""


def _tiles_for(k: Kernel, node: Contraction, tile: Tile, rows_left: Expr) -> Iterator[Tile]:
    """An open height may be 1, as in a step of a decoder, where a whole tile is mostly waste."""
    is_open = not sizes.is_fixed(node.shape[node.row_axis])
    if is_open and tile.rows > _FEW_ROWS and len(node.depth) == 1 and _streams_weights(node):
        for is_tall in k.either(rows_left > _FEW_ROWS):
            yield tile if is_tall else replace(tile, rows=_FEW_ROWS)
    else:
        yield tile


def _accumulate(k: Kernel, node: Contraction, tile: Tile, at: _Place, totals: Tensor) -> None:
    height, lanes = node.shape[node.row_axis], ramp(0, tile.width)
    rows = [at.top + i for i in range(tile.rows)]
    if not sizes.is_multiple(height, tile.rows):  # Rows past the end repeat the last one.
        rows[1:] = [k.bind(sizes.least(row, height - 1)) for row in rows[1:]]
    starts = [[*at.batch, *k.unravel(row, node.rows)] for row in rows]
    if node.rows and sizes.is_multiple(node.rows[-1], node.tile.rows):  # So that LLVM sees it.
        starts = [[*starts[0][:-1], starts[0][-1] + i] for i in range(tile.rows)]
    cells = [[i, v, lanes] for i in range(tile.rows) for v in range(tile.vectors)]
    # The epilogue's loop indexes the totals, which would keep these sums out of registers.
    sums = k.local(node.dtype, tile.rows, tile.vectors, tile.width)
    for cell in cells:
        k.store(sums, cell, node.fold.start(node.dtype, tile.width))

    shares_rows = sizes.is_zero(node.left.strides[-len(node.depth) - 1])
    for depth in _walk_depth(k, node, tile):
        rights: list[list[Expr]] = [[] for _ in at.vectors]
        if node.right is not None:
            for v, vector in enumerate(at.vectors):
                index = packed_vector(at.panel, v, vector, depth, tile, node.tile)
                rights[v].append(k.load(node.right, [*at.batch, *index]))
            if shares_rows and tile is node.tile and _streams_weights(node):
                _prefetch(k, node, node.right, at, depth)
        for i, start in enumerate(starts):
            with k.when(node.mask([*start, 0, *depth])) if node.mask else nullcontext():
                for v, vector in enumerate(at.vectors):
                    if v == 0 or not shares_rows:
                        left = spread(k.load(node.left, [*start, vector, *depth]), tile.width)
                    total = k.load(sums, [i, v, lanes])
                    operands = (spread(x, tile.width) for x in rights[v])
                    k.store(sums, [i, v, lanes], node.fold.step(total, left, *operands))
    for cell in cells:
        k.store(totals, cell, k.load(sums, cell))


def _walk_depth(k: Kernel, node: Contraction, tile: Tile) -> Iterator[Index]:
    """Opens the loops, and yields each place whose code goes inside them.

    Weights that serve only one tile are read from several places at once, as memory then delivers
    a third more.
    """
    height, (*outer, last) = node.shape[node.row_axis], node.depth or [1]
    is_one_tile = tile.rows <= _FEW_ROWS and (not sizes.is_fixed(height) or height == tile.rows)
    is_bound = is_one_tile and k.cpu.is_llvm and _streams_weights(node)
    parts = _STREAMS if is_bound and sizes.is_multiple(last, _STREAMS) else 1
    length = sizes.simplify(last // parts)
    with k.loops([*outer, length]) as (*before, step):
        for part in range(parts):
            yield [*before, step + part * length][: len(node.depth)]


def _streams_weights(node: Contraction) -> bool:
    right = node.right
    return right is not None and right.array is not None and right.node.tensor.size >= _MANY_WEIGHTS


def _prefetch(k: Kernel, node: Contraction, right: Tensor, at: _Place, depth: Index) -> None:
    """Fetch the next panel of weights during this one, each tile of rows taking its share."""
    if sizes.is_one(at.turns) or not (k.cpu.options.prefetch and k.cpu.is_llvm):
        return
    columns, steps = node.tile.columns, sizes.product(node.depth)
    share = count_steps(columns, max(1, at.turns)) if sizes.is_fixed(at.turns) else 4
    start = address(right, [*at.batch, at.panel, *[0] * (len(depth) + 2)]) + steps * columns
    step = address(Node(shape=node.depth, dtype=node.dtype).tensor, depth)
    k.prefetch(right, start + (at.turn * steps + step) * min(share, CACHE_LINE))


def _count_blocks(cpu: CpuTarget, node: Contraction, tiles: Size, panels: Size) -> Size:
    weights = 4 * typical(sizes.product(node.depth)) * typical(node.shape[-1])
    all_cached = node.right is None or weights <= cpu.cache_bytes // 2
    blocks = count_steps(tiles, _FEW_TILES if all_cached else _MANY_ROWS // node.tile.rows)
    # Each thread gets an equal number of (block, panel) pairs, so a few must divide evenly.
    threads, pairs = cpu.threads, sizes.product([*node.batch, panels])
    if sizes.is_multiple(pairs, threads) or typical(pairs) >= 8 * threads:
        return blocks
    return sizes.simplify(sizes.least(count_steps(blocks, threads) * threads, tiles))
