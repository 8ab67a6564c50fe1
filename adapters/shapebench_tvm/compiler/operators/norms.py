"""Normalizations. A variance is taken after centring, so a large mean does not swamp it."""

import operator
from collections.abc import Collection

from tvm import tirx

from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.operators.reductions import mean, reduce
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import per_channel, pointwise, reshape
from shapebench_tvm.compiler.tensors.scalars import SUM, Expr, absolute, like, select
from shapebench_tvm.compiler.tensors.tensor import Tensor


def _inverse_root(op: Op, variance: Tensor) -> Tensor:
    epsilon = op.get("epsilon", 1e-5)
    op.ignore("stash_type", "momentum")  # Statistics are never narrower than float32, nor learnt.
    return pointwise(lambda v: like(v, 1) / tirx.sqrt(v + like(v, epsilon)), variance)


def _inverse_spread(op: Op, x: Tensor, axes: Collection[int]) -> Tensor:
    return _inverse_root(op, mean(op.cpu, pointwise(lambda v: v * v, x), axes))


def _standardized(op: Op, x: Tensor, axes: Collection[int]) -> list[Tensor]:
    """The result, the mean and the inverse of the standard deviation."""
    centre = mean(op.cpu, x, axes)
    # Centring twice is cheaper than storing the centred tensor.
    scale = _inverse_spread(op, pointwise(operator.sub, x, centre), axes)
    return [pointwise(lambda v, m, s: (v - m) * s, x, centre, scale), centre, scale]


def _affine(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return pointwise(operator.mul, x, scale)
    return pointwise(lambda v, s, b: v * s + b, x, scale, bias)


def _by_channel(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return _affine(x, per_channel(scale, x.rank), per_channel(bias, x.rank))


def _layer(op: Op) -> list[Tensor]:
    y, *moments = _standardized(op, op[0], range(op.axis(-1), op[0].rank))
    return [_affine(y, op[1], op.optional(2)), *moments]


def _root_mean_square(op: Op) -> Tensor:
    scale = _inverse_spread(op, op[0], range(op.axis(-1), op[0].rank))
    return pointwise(lambda v, s, w: v * s * w, op[0], scale, op[1])


def _instance(op: Op) -> Tensor:
    return _by_channel(_standardized(op, op[0], range(2, op[0].rank))[0], op[1], op[2])


def _group(op: Op) -> Tensor:
    (batch, channels, *image), groups = op[0].shape, op.get("num_groups")
    x = op[0].split_as([batch, groups, sizes.simplify(channels // groups), *image])
    y = _standardized(op, x, range(2, x.rank))[0]
    if op.opset < 21:  # It had a scale for each group, not for each channel.
        return reshape(_by_channel(y, op[1], op[2]), op[0].shape)
    return _by_channel(reshape(y, op[0].shape), op[1], op[2])


def _batch(op: Op) -> Tensor:
    if op.get("training_mode"):
        raise op.refuse("a training mode")
    scale = pointwise(operator.mul, op[1], _inverse_root(op, op[4]))
    return _by_channel(pointwise(operator.sub, op[0], per_channel(op[3], op[0].rank)), scale, op[2])


def _unit_length(op: Op) -> Tensor:
    x, squares = op[0], op.get("p", 2) == 2
    terms = pointwise((lambda v: v * v) if squares else absolute, x)
    total = reduce(op.cpu, terms, [op.axis(-1)], SUM)

    def scaled(value: Expr, length: Expr) -> Expr:
        return select(tirx.EQ(length, like(length, 0)), length, value / length)

    return pointwise(scaled, x, pointwise(tirx.sqrt, total) if squares else total)


RULES: Rules = {
    "BatchNormalization": _batch,
    "GroupNormalization": _group,
    "InstanceNormalization": _instance,
    "LayerNormalization": _layer,
    "LpNormalization": _unit_length,
    "RMSNormalization": _root_mean_square,
}
