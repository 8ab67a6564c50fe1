"""Pooling of any rank."""

from collections.abc import Sequence
from dataclasses import replace

from tvm import tirx

from shapebench_tvm.compiler.operators.elementwise import divided
from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.operators.reductions import mean, reduce
from shapebench_tvm.compiler.operators.windows import WindowAxis, window_axes, windows
from shapebench_tvm.compiler.schedules.contraction import contract
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import pointwise
from shapebench_tvm.compiler.tensors.scalars import MAX, SUM, Fold
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


def _pool(op: Op, x: Tensor, window: Sequence[WindowAxis], fold: Fold) -> Tensor:
    patches = windows(x, window, fold.identity(x.dtype), channels_last=True)
    return contract(op.cpu, "pool", patches, None, (0, x.rank - 1), fold).move(-1, 1)


def _max_pool(op: Op) -> Tensor:
    op.ignore("storage_order")  # Of the indices, which it does not make.
    return _pool(op, op[0], window_axes(op, op.get("kernel_shape")), MAX)


def _average_pool(op: Op) -> Tensor:
    x, window = op[0], window_axes(op, op.get("kernel_shape"))
    total, image = _pool(op, x, window, SUM), list(x.shape[2:])
    if op.get("count_include_pad"):
        image = [size + s.before + s.after for size, s in zip(image, window, strict=True)]
        window = [replace(axis, before=0, after=0) for axis in window]
    if all(sizes.is_zero(n) for s in window for n in (s.before, s.after, s.overhang)):
        return divided(total, sizes.product(axis.taps for axis in window))
    counts = _pool(op, constant(1, x.dtype).broadcast([1, 1, *image]), window, SUM)
    return pointwise(tirx.Div, total, counts)


RULES: Rules = {
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda op: mean(op.cpu, op[0], range(2, op[0].rank)),
    "GlobalMaxPool": lambda op: reduce(op.cpu, op[0], range(2, op[0].rank), MAX),
    "MaxPool": _max_pool,
}
