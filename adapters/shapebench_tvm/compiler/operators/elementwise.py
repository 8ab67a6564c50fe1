"""Arithmetic, comparisons and casts."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from tvm import tirx

from shapebench_tvm.compiler import dtypes
from shapebench_tvm.compiler.operators.op import Op, Rule, Rules
from shapebench_tvm.compiler.schedules.checks import checked
from shapebench_tvm.compiler.tensors import functions, scalars, sizes, wrapping
from shapebench_tvm.compiler.tensors.known import known
from shapebench_tvm.compiler.tensors.maps import astype, pointwise, scalar
from shapebench_tvm.compiler.tensors.scalars import Expr, cast, dtype_of, is_float, like, select
from shapebench_tvm.compiler.tensors.tensor import Tensor


def each(function: Callable[..., Expr], dtype: str = "") -> Rule:
    return lambda op: pointwise(function, *op.tensors, dtype=dtype)


def _folded(step: Callable[[Expr, Expr], Expr]) -> Rule:
    return each(lambda *values: functools.reduce(step, values))


def _mean(op: Op) -> Tensor:
    return pointwise(
        lambda first, *rest: sum(rest, first) / like(first, len(rest) + 1), *op.tensors
    )


def _checked_divisor(op: Op) -> Tensor:
    """As in ONNX Runtime, an integer division by zero is an error."""
    b, problem = op[1], f"{op.label} divides an integer by zero"
    if is_float(b.dtype):
        return b
    if b.array is not None:
        sizes.require(bool(b.array.all()), problem)
    elif (values := known(b)) is not None:
        for value in values:
            sizes.require(tirx.NE(sizes.expression(value), sizes.expression(0)), problem)
    else:
        return checked(b, lambda v: (v, tirx.NE(v, like(v, 0))), "ZeroDivisionError", problem)
    return b


def _is_minus_one(b: Expr) -> Expr:
    if dtype_of(b).startswith("u"):
        return scalars.spread(tirx.const(False, "bool"), scalars.lanes(b))
    return tirx.EQ(b, like(b, -1))


def _harmless(b: Expr) -> Expr:
    """Dividing by 0 would end the process, and so would dividing the least integer by -1."""
    return select(tirx.Or(tirx.EQ(b, like(b, 0)), _is_minus_one(b)), like(b, 1), b)


def _divide(a: Expr, b: Expr) -> Expr:
    if is_float(dtype_of(a)):
        return tirx.Div(a, b)
    return select(_is_minus_one(b), wrapping.negative(a), tirx.Div(a, _harmless(b)))


def _remainder(op: Op) -> Tensor:
    if is_float(op[0].dtype):
        if not op.get("fmod"):
            raise op.refuse("floats, and no fmod")
        return pointwise(functools.partial(functions.libm, "fmod"), op[0], op[1])
    remainder = tirx.truncmod if op.get("fmod") else tirx.floormod
    return pointwise(lambda a, b: remainder(a, _harmless(b)), op[0], _checked_divisor(op))


def _power(op: Op) -> Tensor:
    x, y = op[0], op[1]
    exponent = y.array.item() if y.array is not None and y.array.size == 1 else None
    if exponent in (1, 2, 3, 4):
        return pointwise(lambda a, _: math.prod([a] * (int(exponent) - 1), start=a), x, y)
    if exponent == 0.5 and is_float(x.dtype):
        return pointwise(lambda a, _: tirx.sqrt(a), x, y)
    wide = x.dtype if is_float(x.dtype) else "float64"
    return pointwise(lambda a, b: cast(tirx.pow(cast(a, wide), cast(b, wide)), x.dtype), x, y)


def _extreme(bound: Callable[[Expr, Expr], Expr]) -> Rule:
    def step(a: Expr, b: Expr) -> Expr:
        return select(scalars.is_nan(b), b, bound(a, b)) if is_float(dtype_of(b)) else bound(a, b)

    return _folded(step)


def _clip(op: Op) -> Tensor:
    x = op[0]
    for position, bound in [(1, scalars.at_least), (2, scalars.at_most)]:
        if (limit := op.optional(position)) is not None:
            x = pointwise(bound, x, limit)
    return x


def _equal(a: Expr, b: Expr) -> Expr:
    if dtype_of(a) == "bool":  # TVM would compare them as floats.
        a, b = cast(a, "uint8"), cast(b, "uint8")
    return tirx.EQ(a, b)


def _is_infinite(op: Op) -> Tensor:
    # Nothing equals NaN.
    above = math.inf if op.get("detect_positive", 1) else math.nan
    below = -math.inf if op.get("detect_negative", 1) else math.nan

    def test(x: Expr) -> Expr:
        return tirx.Or(tirx.EQ(x, like(x, above)), tirx.EQ(x, like(x, below)))

    return pointwise(test, op[0], dtype="bool")


def _sign(x: Expr) -> Expr:
    signed = x if dtype_of(x).startswith("u") else select(x < like(x, 0), like(x, -1), x)
    return select(x > like(x, 0), like(x, 1), signed)


def _cast(op: Op, to: int | None) -> Tensor:
    op.ignore("saturate", "round_mode")  # They are for 8-bit floats.
    return astype(astype(op[0], dtypes.stored(to)), dtypes.computed(to))


def _cast_like(op: Op) -> Tensor:
    model = op.node.inputs[1]
    return _cast(op, (model and model.dtype) or ir.DataType.from_numpy(np.dtype(op[1].dtype)))


def divided(x: Tensor, count: Expr) -> Tensor:
    return pointwise(_divide, x, scalar(count, x.dtype))


_LIBM = ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan"]

RULES: Rules = {
    **{name: each(functools.partial(functions.libm, name.lower())) for name in _LIBM},
    "Abs": each(wrapping.absolute),
    "Add": each(wrapping.add),
    "And": each(tirx.And),
    "BitwiseAnd": each(operator.and_),
    "BitwiseNot": each(operator.invert),
    "BitwiseOr": each(operator.or_),
    "BitwiseXor": each(operator.xor),
    "Cast": lambda op: _cast(op, op.get("to")),
    "CastLike": _cast_like,
    "Ceil": each(tirx.ceil),
    "Clip": _clip,
    "Cos": each(tirx.cos),
    "Div": lambda op: pointwise(_divide, op[0], _checked_divisor(op)),
    "Equal": each(_equal, "bool"),
    "Erf": each(functions.erf),
    "Exp": each(functions.exp),
    "Floor": each(tirx.floor),
    "Greater": each(tirx.GT, "bool"),
    "GreaterOrEqual": each(tirx.GE, "bool"),
    "IsInf": _is_infinite,
    "IsNaN": each(scalars.is_nan, "bool"),
    "Less": each(tirx.LT, "bool"),
    "LessOrEqual": each(tirx.LE, "bool"),
    "Log": each(tirx.log),
    "Max": _extreme(scalars.at_least),
    "Mean": _mean,
    "Min": _extreme(scalars.at_most),
    "Mod": _remainder,
    "Mul": each(wrapping.multiply),
    "Neg": each(wrapping.negative),
    "Not": each(tirx.Not),
    "Or": each(tirx.Or),
    "Pow": _power,
    "Reciprocal": each(lambda x: like(x, 1) / x),
    "Round": each(tirx.nearbyint),
    "Sign": each(_sign),
    "Sin": each(tirx.sin),
    "Sqrt": each(tirx.sqrt),
    "Sub": each(wrapping.subtract),
    "Sum": _folded(operator.add),
    "Where": lambda op: pointwise(select, *op.tensors, dtype=op[1].dtype),
    "Xor": each(lambda a, b: tirx.Not(_equal(a, b))),
}
