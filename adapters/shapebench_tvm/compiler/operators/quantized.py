"""Quantization, and products of 8-bit integers, which are exact."""

import operator

import numpy as np
import onnx_ir as ir
from tvm import tirx

from shapebench_tvm.compiler import dtypes
from shapebench_tvm.compiler.operators.convolution import convolve, with_bias
from shapebench_tvm.compiler.operators.matmul import matmul
from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.operators.reductions import reduce
from shapebench_tvm.compiler.operators.windows import window_axes
from shapebench_tvm.compiler.schedules import int8_dot
from shapebench_tvm.compiler.tensors import scalars, sizes
from shapebench_tvm.compiler.tensors.maps import astype, per_channel, pointwise, reshape
from shapebench_tvm.compiler.tensors.scalars import MAX, MIN, SUM, Expr, cast, clamp, like, select
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant, dequantized


def _less(x: Tensor, zero: Tensor | None, dtype: str) -> Tensor:
    zero = zero or constant(0, "int32")
    if x.array is not None and zero.array is not None:
        return constant(x.array.astype("int32") - zero.array, dtype)

    def difference(a: Expr, b: Expr) -> Expr:
        return cast(cast(a, "int32") - cast(b, "int32"), dtype)

    return pointwise(difference, x, zero, dtype=dtype)


def _along(op: Op, position: int, axis: int, rank: int) -> Tensor | None:
    """A scale or zero point, which is one number or has one for each place on an axis."""
    x = op.optional(position)
    if x is None or x.rank > 1:
        return x
    return x.permute([]) if sizes.is_one(x.size) else x.split_as([x.size, *[1] * (rank - axis - 1)])


def _parameters(op: Op) -> tuple[Tensor, Tensor | None]:
    x, axis, block = op[0], op.axis(1), op.get("block_size")

    def spread(position: int) -> Tensor | None:
        given = _along(op, position, axis, x.rank)
        if given is None or not block:
            return given
        if given.array is not None and x.array is not None:  # So that weights stay constants.
            return constant(given.array.take(np.arange(x.shape[axis]) // block, axis))
        shape = [n * block if a == axis else n for a, n in enumerate(given.shape)]
        return reshape(given.unsqueeze(axis + 1, block), shape).slice(axis, 0, x.shape[axis])

    return spread(1) or op[1], spread(2)


def _rounded(x: Tensor, zero: Tensor) -> Tensor:
    limits = np.iinfo(zero.dtype)

    def element(value: Expr, zero: Expr) -> Expr:
        shifted = tirx.nearbyint(value) + cast(zero, x.dtype)
        return cast(cast(clamp(shifted, limits.min, limits.max), "int32"), limits.dtype.name)

    return pointwise(element, x, zero, dtype=zero.dtype)


def _quantize(op: Op) -> Tensor:
    scale, zero = _parameters(op)
    scale = astype(scale, dtypes.computed(kind)) if (kind := op.get("precision")) else scale
    op.ignore("saturate")  # It is for 8-bit floats.
    kind = op.get("output_dtype") or op.node.outputs[0].dtype
    kind = op.node.inputs[2].dtype if zero and op.node.inputs[2] else kind or ir.DataType.UINT8
    dtype = dtypes.stored(kind)  # Which refuses four bits, though constants may have them.
    zero = zero or constant(0, dtype)
    return _rounded(pointwise(tirx.Div, astype(op[0], scale.dtype), scale), zero)


def _dequantize(op: Op) -> Tensor:
    scale, zero = _parameters(op)
    scale = astype(scale, dtypes.computed(kind)) if (kind := op.get("output_dtype")) else scale
    x = _less(op[0], zero, scale.dtype)
    if x.array is not None and scale.array is not None:  # Weights, which can then be packed.
        return (
            dequantized(x.array, scale.array) if op.cpu.is_bare else constant(x.array * scale.array)
        )
    return pointwise(operator.mul, x, scale)


def _quantize_dynamically(op: Op) -> list[Tensor]:
    x = op[0]
    low, high = (reduce(op.cpu, x, range(x.rank), fold).permute([]) for fold in (MIN, MAX))

    def step(low: Expr, high: Expr) -> Expr:
        span = scalars.at_least(high, 0) - scalars.at_most(low, 0)
        return select(span > 0.0, span / 255.0, like(span, 1))

    scale = pointwise(step, low, high)
    zero = _rounded(pointwise(lambda a, s: a * -1.0 / s, low, scale), constant(0, "uint8"))
    return [_rounded(pointwise(tirx.Div, x, scale), zero), scale, zero]


def _matmul(op: Op, a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None) -> Tensor:
    if min(a.rank, b.rank) < 2:
        return matmul(op.cpu, _less(a, a_zero, "int32"), _less(b, b_zero, "int32"))
    centred, dot = _less(b, b_zero, "int16"), int8_dot.of_bytes(op.cpu, b.shape[-1])
    if dot is None and b.dtype == "int8" and b.array is not None and b.array.size:
        is_small = -int8_dot.SMALL <= b.array.min() <= b.array.max() <= int8_dot.SMALL
        dot = int8_dot.of_small_bytes(op.cpu, b.shape[-1]) if is_small else None
    if dot is None or centred.array is None:
        dot = int8_dot.of_pairs(op.cpu, b.shape[-1])
        left, right = _less(a, a_zero, dot.left), astype(centred, dot.right)
        return matmul(op.cpu, dot.words(left, -1), dot.words(right, -2), dot.fold)

    # (a - p)(b - q) = ab - p(b - q) - aq, once a is shifted to be unsigned and b to be signed.
    a_shift, b_shift = constant(-128 * (a.dtype == "int8")), constant(128 * (b.dtype == "uint8"))
    p = _less(a_zero or constant(0), a_shift, "int32")
    q = _less(b_zero or constant(0), b_shift, "int32")
    a, b = a if a.dtype == dot.left else _less(a, a_shift, dot.left), _less(b, b_shift, dot.right)
    y = matmul(op.cpu, dot.words(a, -1), dot.words(b, -2), dot.fold)
    columns = constant(centred.array.sum(-2, keepdims=True), "int32")
    y = pointwise(operator.sub, y, pointwise(operator.mul, p, columns))
    if q.array is not None and not q.array.any():
        return y
    rows = reduce(op.cpu, astype(a, "int32"), [a.rank - 1], SUM)
    return pointwise(lambda y, rows, q: y - rows * q, y, rows, q)


def _conv(op: Op, x_zero: Tensor | None, w: Tensor, w_zero: Tensor | None) -> Tensor:
    groups = op.get("group", 1)
    dot = int8_dot.of_pairs(op.cpu, w.shape[0]) if groups == 1 else int8_dot.PLAIN
    x, w = dot.words(_less(op[0], x_zero, dot.left), 1), dot.words(_less(w, w_zero, dot.right), 1)
    return convolve(op.cpu, x, w, window_axes(op, w.shape[2:]), groups, dot.fold)


def _requantized(op: Op, y: Tensor, left: Tensor, right: Tensor) -> Tensor:
    scale = pointwise(lambda a, b, out: a * b / out, left, right, op[6].permute([]))
    return _rounded(pointwise(operator.mul, astype(y, "float32"), scale), op[7].permute([]))


def _linear_matmul(op: Op) -> Tensor:
    y = _matmul(op, op[0], _along(op, 2, 0, 2), op[3], _along(op, 5, 1, 2))
    return _requantized(op, y, _along(op, 1, 0, 2) or op[1], op[4])


def _linear_conv(op: Op) -> Tensor:
    y = with_bias(_conv(op, op[2], op[3], _along(op, 5, 0, op[3].rank)), op.optional(8))
    return _requantized(op, y, op[1], per_channel(op[4], y.rank))


RULES: Rules = {
    "ConvInteger": lambda op: _conv(op, op.optional(2), op[1], _along(op, 3, 0, op[1].rank)),
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _quantize_dynamically,
    "MatMulInteger": lambda op: _matmul(op, op[0], _along(op, 2, 0, 2), op[1], _along(op, 3, 1, 2)),
    "QLinearConv": _linear_conv,
    "QLinearMatMul": _linear_matmul,
    "QuantizeLinear": _quantize,
}
