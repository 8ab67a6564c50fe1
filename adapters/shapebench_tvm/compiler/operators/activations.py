"""Activation functions. Each fuses into the kernel that makes its input."""

import math
from collections.abc import Callable

from shapebench_tvm.compiler.operators.elementwise import each
from shapebench_tvm.compiler.operators.op import Op, Rule, Rules
from shapebench_tvm.compiler.tensors.functions import erf, exp, libm, sigmoid, tanh
from shapebench_tvm.compiler.tensors.maps import pointwise
from shapebench_tvm.compiler.tensors.scalars import (
    Expr,
    absolute,
    at_least,
    clamp,
    let,
    like,
    select,
)
from shapebench_tvm.compiler.tensors.tensor import Tensor


def _with(function: Callable[..., Expr], **defaults: float) -> Rule:
    """The rule for a function of the input and of these attributes."""

    def rule(op: Op) -> Tensor:
        values = [op.get(name, default) for name, default in defaults.items()]
        return pointwise(lambda x: function(x, *(like(x, value) for value in values)), op[0])

    return rule


def relu(x: Expr) -> Expr:
    return at_least(x, 0)


def _leaky(x: Expr, slope: Expr) -> Expr:
    return select(x < like(x, 0), x * slope, x)


def _elu(x: Expr, alpha: Expr) -> Expr:
    return select(x < like(x, 0), (exp(x) - like(x, 1)) * alpha, x)


def _hard_sigmoid(x: Expr, alpha: Expr, beta: Expr) -> Expr:
    return clamp(x * alpha + beta, 0, 1)


def _softplus(x: Expr) -> Expr:
    return relu(x) + let(exp(absolute(x) * like(x, -1)), lambda e: libm("log1p", e))


def _gelu(op: Op) -> Tensor:
    by_tanh = op.get("approximate") == "tanh"

    def gelu(x: Expr) -> Expr:
        if by_tanh:
            odd = tanh((x * x * x * like(x, 0.044715) + x) * like(x, math.sqrt(2 / math.pi)))
        else:
            odd = erf(x * like(x, math.sqrt(0.5)))
        return x * like(x, 0.5) * (odd + like(x, 1))

    return pointwise(gelu, op[0])


RULES: Rules = {
    "Celu": _with(lambda x, a: let(x / a, lambda y: _elu(y, like(x, 1))) * a, alpha=1.0),
    "Elu": _with(_elu, alpha=1.0),
    "Gelu": _gelu,
    "HardSigmoid": _with(_hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": each(lambda x: x * _hard_sigmoid(x, like(x, 1 / 6), like(x, 0.5))),
    "LeakyRelu": _with(_leaky, alpha=0.01),
    "Mish": each(lambda x: x * tanh(_softplus(x))),
    "PRelu": each(_leaky),
    "Relu": each(relu),
    "Selu": _with(lambda x, a, g: _elu(x, a) * g, alpha=1.67326319, gamma=1.05070102),
    "Sigmoid": each(sigmoid),
    "Softplus": each(_softplus),
    "Softsign": each(lambda x: x / (absolute(x) + like(x, 1))),
    "Tanh": each(tanh),
    "ThresholdedRelu": _with(lambda x, a: select(x > a, x, like(x, 0)), alpha=1.0),
}
