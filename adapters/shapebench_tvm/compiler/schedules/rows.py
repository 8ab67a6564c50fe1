"""Reductions along the axis that is innermost in memory, and softmax along it."""

from collections.abc import Callable

from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel, ramp
from shapebench_tvm.compiler.tensors import functions, scalars, sizes
from shapebench_tvm.compiler.tensors.scalars import Expr, Fold
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Tensor

_CHAINS = 4  # Independent totals, to hide an addition's latency.


def reduce_rows(x: Tensor, fold: Fold) -> Tensor:
    """Fold away the last axis."""
    *kept, length = x.shape
    if x.is_flat and sizes.same_shape(x.node.shape[-1:], [length]):
        x = x.node.tensor  # So that it can be computed on the way.

    def write(k: Kernel, out: Tensor) -> None:
        for width in k.widths(length):
            with k.loops(out.shape, sizes.typical(x.size) / width) as row:

                def element(columns: Expr, row: list[Expr] = row) -> Expr:
                    return k.value(x, [*row, columns], {})

                k.store(out, row, _fold_row(k, fold, x.dtype, length, width, element))

    node = CustomKernel(
        shape=x.shape[:-1], dtype=x.dtype, name="reduce", operands=(x,), write=write
    )
    return node.tensor.split_as(kept)


def softmax_rows(x: Tensor) -> Tensor:
    """Three passes over each row while it is in cache: its peak, the powers, their scaling."""
    length = x.shape[-1]

    def write_row(k: Kernel, out: Tensor, row: list[Expr], width: int) -> None:
        def power(columns: Expr) -> Expr:
            value = k.bind(functions.exp_of_negative(k.load(x, [*row, columns]) - peak))
            k.store(out, [*row, columns], value)
            return value

        peak = _fold_row(k, scalars.MAX, x.dtype, length, width, lambda c: k.load(x, [*row, c]))
        total = _fold_row(k, scalars.SUM, x.dtype, length, width, power, chains=1)
        scale = k.bind(scalars.like(total, 1) / total)
        # This pass works in place, so the overlapping vector is read before any is scaled.
        end = [*row, ramp(length - width, width)]
        last = k.load(out, end)
        with k.loop(sizes.simplify((length - 1) // width)) as number:
            index = [*row, ramp(number * width, width)]
            k.store(out, index, k.load(out, index) * scale)
        k.store(out, end, last * scale)

    def write(k: Kernel, out: Tensor) -> None:
        for width in k.widths(length):
            # Rows of no length have no last vector.
            extents = [*x.shape[:-1], sizes.simplify(sizes.least(length, 1))]
            with k.loops(extents, 16 * sizes.typical(x.size) / width) as index:
                write_row(k, out, index[:-1], width)

    return CustomKernel(
        shape=x.shape, dtype=x.dtype, name="softmax", reads=(x,), write=write
    ).tensor


def _fold_row(
    k: Kernel,
    fold: Fold,
    dtype: str,
    length: Size,
    width: int,
    element: Callable[[Expr], Expr],
    chains: int = _CHAINS,
) -> Expr:
    if width == 1 or sizes.typical(length) < 2 * chains * width:
        chains = 1
    totals, lanes, start = k.local(dtype, chains, width), ramp(0, width), fold.start(dtype, width)

    def add(chain: int, value: Expr) -> None:
        total = k.load(totals, [chain, lanes])
        k.store(totals, [chain, lanes], fold.step(total, scalars.spread(value, width)))

    for chain in range(chains):
        k.store(totals, [chain, lanes], start)
    rounds = sizes.simplify(length // (chains * width))
    with k.loop(rounds) as i:
        for chain in range(chains):
            add(chain, element(ramp((i * chains + chain) * width, width)))
    if not sizes.is_multiple(length, chains * width):
        with k.loop(sizes.simplify(sizes.count_steps(length, width) - rounds * chains)) as i:
            number = rounds * chains + i
            columns = k.vector(number, length, width)
            is_new = scalars.cast(columns, "int32") >= scalars.cast(number * width, "int32")
            add(0, scalars.select(is_new, element(columns), start))

    total = k.load(totals, [0, lanes])
    for chain in range(1, chains):
        total = k.bind(fold.step(total, k.load(totals, [chain, lanes])))
    while width > 1:
        width //= 2
        halves = (scalars.lanes_of(total, first, width) for first in (0, width))
        total = k.bind(fold.step(*halves))
    return total
