"""Resize, one axis at a time: each place of the result is a weighted sum of a few neighbours."""

import functools
import operator
from collections.abc import Callable

import numpy as np
from tvm import tirx

from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.maps import astype, pointwise, positions, scalar, take
from shapebench_tvm.compiler.tensors.scalars import (
    Expr,
    absolute,
    at_least,
    cast,
    clamp,
    let,
    like,
    select,
)
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Tensor


def _half_pixel(i: Expr, scale: Expr, *_: Expr) -> Expr:
    return (i + 0.5) / scale - 0.5


# From a place i of the result, the scale, and the sizes n before and m after, to the input's place.
_SOURCES: dict[str, Callable[[Expr, Expr, Expr, Expr], Expr]] = {
    "align_corners": lambda i, s, n, m: i * (n - 1.0) / at_least(m - 1.0, 1),
    "asymmetric": lambda i, s, n, m: i / s,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda i, s, n, m: _half_pixel(i, s) + (n - m / s) * 0.5,
    "pytorch_half_pixel": lambda i, s, n, m: select(m > 1.0, _half_pixel(i, s), like(i, 0)),
    "tf_half_pixel_for_nn": lambda i, s, n, m: (i + 0.5) / s,
}
_ROUNDINGS: dict[str, Callable[[Expr], Expr]] = {
    "ceil": tirx.ceil,
    "floor": tirx.floor,
    "round_prefer_ceil": lambda x: tirx.floor(x + 0.5),
    "round_prefer_floor": lambda x: tirx.ceil(x - 0.5),
}


def _resize(op: Op) -> Tensor:
    x, mode = op[0], op.get("coordinate_transformation_mode", "half_pixel")
    if mode not in _SOURCES:
        raise op.refuse(f"the mode {mode}")
    for name, plain in [("antialias", 0), ("keep_aspect_ratio_policy", "stretch")]:
        if op.get(name, plain) != plain:
            raise op.refuse(f"{name}={op.get(name)}")
    # These are read for each axis that changes. The last serves only a mode that is refused.
    op.ignore("mode", "nearest_mode", "cubic_coeff_a", "exclude_outside", "extrapolation_value")
    axes, counts = [axis % x.rank for axis in op.get("axes", range(x.rank))], op.numbers(3)
    targets = dict(zip(axes, counts or op.numbers(2), strict=True))
    # The innermost axis needs a load for each value, so it goes while the tensor is small.
    for axis in [axis for axis in reversed(x.order) if axis in targets]:
        size, target = x.shape[axis], targets[axis]
        if sizes.same(target, size) if counts else isinstance(target, float) and target == 1:
            continue
        count = target if counts else _scaled(size, target)
        n, m = scalar(size, "float32"), scalar(count, "float32")
        scale = pointwise(tirx.Div, m, n) if counts else scalar(target, "float32")
        source = pointwise(_SOURCES[mode], astype(positions(count), "float32"), scale, n, m)
        sizes.require(sizes.expression(size) > 0, f"{op.label} has an empty input")
        x = _interpolate(op, x, axis, source)
    return x


def _scaled(size: Size, scale: Size) -> Size:
    if isinstance(scale, float):
        if sizes.is_fixed(size):
            return int(np.float32(size) * np.float32(scale))
        above, below = scale.as_integer_ratio()
        if below <= 256:
            return sizes.simplify(size * above // below)
    return sizes.simplify(cast(cast(size, "float32") * scale, "int64"))


def _interpolate(op: Op, x: Tensor, axis: int, source: Tensor) -> Tensor:
    mode, last = op.get("mode", "nearest"), scalar(x.shape[axis] - 1, "float32")

    def at(places: Tensor) -> Tensor:
        return take(x, axis, astype(pointwise(lambda p, n: clamp(p, 0, n), places, last), "int64"))

    if mode == "nearest":
        return at(pointwise(_ROUNDINGS[op.get("nearest_mode", "round_prefer_floor")], source))
    if x.dtype not in ("float32", "float64"):
        raise op.refuse(f"{mode} interpolation of {x.dtype}")

    def weight(place: Expr, source: Expr, last: Expr) -> Expr:
        a, distance = op.get("cubic_coeff_a", -0.75), absolute(place - source)
        share = let(distance, lambda d: _cubic(d, a) if mode == "cubic" else like(d, 1) - d)
        inside = tirx.And(place >= like(place, 0), place <= last)
        return select(inside, share, like(place, 0)) if op.get("exclude_outside") else share

    def neighbour(step: float) -> Tensor:
        return pointwise(lambda s: tirx.floor(s) + step, source)

    places = [neighbour(float(step)) for step in ([-1, 0, 1, 2] if mode == "cubic" else [0, 1])]
    weights = [pointwise(weight, place, source, last) for place in places]
    if op.get("exclude_outside"):
        total = _sum(weights)
        weights = [pointwise(tirx.Div, share, total) for share in weights]
    along = [*source.shape, *[1] * (x.rank - axis - 1)]
    weights = [astype(share, x.dtype).split_as(along) for share in weights]
    return _sum([pointwise(operator.mul, at(p), w) for p, w in zip(places, weights, strict=True)])


def _sum(terms: list[Tensor]) -> Tensor:
    return pointwise(lambda *values: functools.reduce(operator.add, values), *terms)


def _cubic(d: Expr, a: float) -> Expr:
    """Keys' kernel, at a distance of at most 2."""
    near = (d * (a + 2) - (a + 3)) * d * d + 1.0
    return select(d <= 1.0, near, (((d - 5.0) * d + 8.0) * d - 4.0) * a)


RULES: Rules = {"Resize": _resize}
