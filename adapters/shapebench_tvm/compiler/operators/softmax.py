"""Softmax and its logarithm."""

import operator
from collections.abc import Callable

from tvm import tirx

from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.operators.op import Op, Rule, Rules
from shapebench_tvm.compiler.operators.reductions import reduce
from shapebench_tvm.compiler.operators.shapes import flatten
from shapebench_tvm.compiler.schedules.rows import softmax_rows
from shapebench_tvm.compiler.tensors.functions import exp
from shapebench_tvm.compiler.tensors.maps import pointwise, reshape
from shapebench_tvm.compiler.tensors.scalars import MAX, SUM
from shapebench_tvm.compiler.tensors.tensor import Tensor


def _below_peak(cpu: CpuTarget, x: Tensor, axis: int) -> Tensor:
    return pointwise(operator.sub, x, reduce(cpu, x, [axis], MAX))


def _softmax(cpu: CpuTarget, x: Tensor, axis: int) -> Tensor:
    if x.order[-1] == axis:
        return softmax_rows(x.permute(x.order)).unpermute(x.order)
    powers = pointwise(exp, _below_peak(cpu, x, axis))
    return pointwise(tirx.Div, powers, reduce(cpu, powers, [axis], SUM))


def _log_softmax(cpu: CpuTarget, x: Tensor, axis: int) -> Tensor:
    x = _below_peak(cpu, x, axis)
    total = reduce(cpu, pointwise(exp, x), [axis], SUM)
    return pointwise(operator.sub, x, pointwise(tirx.log, total))


def _along_axis(function: Callable[[CpuTarget, Tensor, int], Tensor]) -> Rule:
    def rule(op: Op) -> Tensor:
        x = op[0]
        if op.opset >= 13 or op.axis(1) == x.rank - 1:
            return function(op.cpu, x, op.axis(-1))
        # Before opset 13, it spans every axis from the given one on.
        return reshape(function(op.cpu, flatten(x, op.axis(1)), 1), x.shape)

    return rule


RULES: Rules = {"LogSoftmax": _along_axis(_log_softmax), "Softmax": _along_axis(_softmax)}
