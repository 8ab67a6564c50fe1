"""Reductions over any axes."""

import math
from collections.abc import Callable, Collection

from tvm import tirx

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.operators.elementwise import divided
from shapebench_tvm.compiler.operators.op import Op, Rule, Rules
from shapebench_tvm.compiler.schedules.contraction import contract
from shapebench_tvm.compiler.schedules.kernel import CustomKernel, Kernel
from shapebench_tvm.compiler.schedules.rows import reduce_rows
from shapebench_tvm.compiler.tensors import functions, scalars, sizes
from shapebench_tvm.compiler.tensors.maps import astype, pointwise, positions, reshape, scalar
from shapebench_tvm.compiler.tensors.scalars import MAX, MIN, PRODUCT, SUM, Expr, Fold, like, select
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant

Reducer = Callable[[CpuTarget, Tensor, Collection[int]], Tensor]


def reduce(cpu: CpuTarget, x: Tensor, axes: Collection[int], fold: Fold) -> Tensor:
    """The axes stay, with size 1. Vectors run along whichever axis is innermost in memory."""
    if x.dtype == "bool":
        return astype(reduce(cpu, astype(x, "uint8"), axes, fold), "bool")
    gone = [axis for axis in x.order if axis in axes]
    kept = [axis for axis in x.order if axis not in axes]
    length, arranged = sizes.product(x.shape[axis] for axis in gone), x.permute(kept + gone)
    if sizes.is_one(length):
        return x
    shape = arranged.shape[: len(kept)]
    if kept and kept[-1] == [axis for axis in x.order if not sizes.is_one(x.shape[axis])][-1]:
        y = contract(cpu, "reduce", arranged, None, (0, len(kept) - 1), fold)
    else:
        y = reduce_rows(reshape(arranged, [*shape, length]), fold)
    return y.split_as([*shape, *[1] * len(gone)]).unpermute(kept + gone)


def mean(cpu: CpuTarget, x: Tensor, axes: Collection[int]) -> Tensor:
    return divided(reduce(cpu, x, axes, SUM), sizes.product(x.shape[axis] for axis in axes))


def _folding(
    fold: Fold,
    before: Callable[[Expr], Expr] | None = None,
    after: Callable[[Expr], Expr] | None = None,
) -> Reducer:
    def reducer(cpu: CpuTarget, x: Tensor, axes: Collection[int]) -> Tensor:
        y = reduce(cpu, pointwise(before, x) if before else x, axes, fold)
        return pointwise(_in_floats(after), y) if after else y

    return reducer


def _in_floats(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    def apply(x: Expr) -> Expr:
        dtype = scalars.dtype_of(x)
        wide = dtype if scalars.is_float(dtype) else "float64"
        return scalars.cast(function(scalars.cast(x, wide)), dtype)

    return apply


def _extreme(fold: Fold, beats: Callable[[Expr, Expr], Expr]) -> Reducer:
    """A NaN is passed over, unless all are NaN."""

    def step(best: Expr, x: Expr) -> Expr:
        return select(tirx.Or(beats(x, best), scalars.is_nan(best)), x, best)

    def reducer(cpu: CpuTarget, x: Tensor, axes: Collection[int]) -> Tensor:
        if not scalars.is_float(x.dtype):
            return reduce(cpu, x, axes, fold)
        y = reduce(cpu, x, axes, Fold(lambda _: math.nan, step))
        count = sizes.product(x.shape[axis] for axis in axes)
        if sizes.is_fixed(count) and count:
            return y
        has_any, of_none = astype(scalar(count), "bool"), constant(fold.identity(x.dtype), x.dtype)
        return pointwise(select, has_any, y, of_none, dtype=x.dtype)

    return reducer


_greatest, _least = _extreme(MAX, tirx.GT), _extreme(MIN, tirx.LT)


def _log_sum_exp(cpu: CpuTarget, x: Tensor, axes: Collection[int]) -> Tensor:
    def finite(peak: Expr) -> Expr:
        return select(scalars.absolute(peak) < like(peak, float("inf")), peak, like(peak, 0))

    shift = pointwise(finite, reduce(cpu, x, axes, MAX))
    total = reduce(cpu, pointwise(lambda a, b: functions.exp(a - b), x, shift), axes, SUM)
    return pointwise(lambda total, shift: tirx.log(total) + shift, total, shift)


def _kept(op: Op, y: Tensor, axes: Collection[int]) -> Tensor:
    return y if op.get("keepdims", 1) else y.permute(a for a in range(y.rank) if a not in axes)


def _reduction(reducer: Reducer) -> Rule:
    def rule(op: Op) -> Tensor:
        x = op[0]
        every = range(0 if op.get("noop_with_empty_axes") else x.rank)
        axes = {axis % x.rank for axis in op.numbers(1, "axes") or every}
        return _kept(op, reducer(op.cpu, x, axes), axes)

    return rule


def _position_of(extreme: Reducer) -> Rule:
    def rule(op: Op) -> Tensor:
        x, axis, last = op[0], op.axis(0), op.get("select_last_index")
        size = x.shape[axis]
        places = positions(size).split_as([size, *[1] * (x.rank - axis - 1)])

        def candidate(value: Expr, best: Expr, place: Expr) -> Expr:
            return select(tirx.EQ(value, best), place, sizes.expression(0 if last else size - 1))

        best = extreme(op.cpu, x, [axis])
        candidates = pointwise(candidate, x, best, places, dtype="int64")
        return _kept(op, reduce(op.cpu, candidates, [axis], MAX if last else MIN), [axis])

    return rule


def _running_sum(op: Op) -> Tensor:
    (axis,), x = op.numbers(1), op[0]
    x = x.move(axis, -1)
    size, reverse, exclusive = x.shape[-1], op.get("reverse"), op.get("exclusive")

    def write(k: Kernel, out: Tensor) -> None:
        with k.loops(x.shape[:-1], sizes.typical(x.size)) as row:
            total = k.local(x.dtype, 1)
            k.store(total, [0], scalars.number(0, x.dtype))
            with k.loop(size) as step:
                at, before = (
                    [*row, size - 1 - step if reverse else step],
                    k.load(total, [0]),
                )
                after = k.bind(before + k.load(x, at))
                k.store(total, [0], after)
                k.store(out, at, before if exclusive else after)

    node = CustomKernel(shape=x.shape, dtype=x.dtype, name="cumsum", reads=(x,), write=write)
    return node.tensor.move(-1, axis)


RULES: Rules = {
    "ArgMax": _position_of(_greatest),
    "ArgMin": _position_of(_least),
    "CumSum": _running_sum,
    "ReduceL1": _reduction(_folding(SUM, scalars.absolute)),
    "ReduceL2": _reduction(_folding(SUM, lambda x: x * x, tirx.sqrt)),
    "ReduceLogSum": _reduction(_folding(SUM, None, tirx.log)),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "ReduceMax": _reduction(_greatest),
    "ReduceMean": _reduction(mean),
    "ReduceMin": _reduction(_least),
    "ReduceProd": _reduction(_folding(PRODUCT)),
    "ReduceSum": _reduction(_folding(SUM)),
    "ReduceSumSquare": _reduction(_folding(SUM, lambda x: x * x)),
}
