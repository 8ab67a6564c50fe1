"""Transcendental functions. On vectors of float32, the common ones are approximations.

Each is within 1e-6 of the true value, relatively, and keeps NaN and the limits at infinity.
"""

import math
from collections.abc import Sequence

from tvm import tirx

from shapebench_tvm.compiler.tensors.scalars import (
    Expr,
    at_least,
    at_most,
    bitcast,
    clamp,
    dtype_of,
    lanes,
    lanes_of,
    let,
    like,
)

# Minimax coefficients, from the highest power down: exp's from Cephes, the others from Eigen.
_EXP = (1.98756915e-4, 1.39819995e-3, 8.33345191e-3, 4.16657959e-2, 1.66666655e-1, 0.5, 1, 1)
_TANH = (
    (-2.76076848e-16, 2.00018790e-13, -8.60467152e-11, 5.12229709e-8, 1.48572236e-5,
     6.37261929e-4, 4.89352456e-3),
    (1.19825839e-6, 1.18534706e-4, 2.26843463e-3, 4.89352519e-3),
)  # fmt: skip
_ERF = (
    (-2.72614226e-10, 2.77068142e-8, -2.10102402e-6, -5.69250639e-5, -7.34990630e-4,
     -2.95459981e-3, -1.60960333e-2),
    (-1.45660718e-5, -2.13374055e-4, -1.68282697e-3, -7.37332917e-3, -1.42647391e-2),
)  # fmt: skip


def libm(name: str, *arguments: Expr) -> Expr:
    """Call the C library, one lane at a time."""
    dtype, width = dtype_of(arguments[0]), max(map(lanes, arguments))
    function = name + "f" * (dtype == "float32")
    results = [
        tirx.call_pure_extern(dtype, function, *(lanes_of(x, i) for x in arguments))
        for i in range(width)
    ]
    return results[0] if width == 1 else tirx.Shuffle(results, list(range(width)))


def exp(x: Expr) -> Expr:
    if not _is_approximated(x):
        return let(x, lambda x: libm("exp", x))
    # A square reaches the subnormal numbers too.
    return let(_exp(at_most(x * 0.5, 45), 0), lambda root: root * root)


def exp_of_negative(x: Expr) -> Expr:
    """Cheaper than `exp`, for x <= 0."""
    return _exp(x, 64) if _is_approximated(x) else exp(x)


def _exp(x: Expr, shift: int) -> Expr:
    """exp(x) = 2**(1 - shift) exp(r) * 2**(n - 1 + shift), for n = round(x / ln 2), r = x - n ln 2.

    The power is 0 where it would be subnormal, and must not be beyond infinity.
    """
    # Adding this rounds, and leaves the exponent field of the power in the low bits.
    magic = 1.5 * 2**23 + 126 + shift

    def finish(x: Expr, rounded: Expr) -> Expr:
        r = let(rounded - magic, lambda n: n * 2.12194440e-4 + (n * -0.693359375 + x))
        power = bitcast(bitcast(rounded, "uint32") << 23, "float32")
        return let(r, lambda r: _polynomial(r, [c * 2.0 ** (1 - shift) for c in _EXP])) * power

    return let(
        at_least(x, -(126 + shift) * math.log(2)),
        lambda x: let(x * math.log2(math.e) + magic, lambda rounded: finish(x, rounded)),
    )


def sigmoid(x: Expr) -> Expr:
    x = x * like(x, -1)
    power = _exp(at_most(x, 89.5), 0) if _is_approximated(x) else exp(x)
    return like(x, 1) / (power + like(x, 1))


def tanh(x: Expr) -> Expr:
    if not _is_approximated(x):
        return let(x, lambda x: libm("tanh", x))
    return _odd_ratio(x, 10.5, *_TANH)


def erf(x: Expr) -> Expr:
    if not _is_approximated(x):
        return let(x, lambda x: libm("erf", x))
    return _odd_ratio(x, 4.2, *_ERF)


def _is_approximated(x: Expr) -> bool:
    return dtype_of(x) == "float32" and lanes(x) > 1


def _odd_ratio(x: Expr, end: float, above: Sequence[float], below: Sequence[float]) -> Expr:
    """At `end` the ratio is a little over 1, however it is rounded, so its limits are exact."""

    def ratio(x: Expr) -> Expr:
        return let(x * x, lambda s: x * _polynomial(s, above) / _polynomial(s, below))

    return clamp(let(clamp(x, -end, end), ratio), -1, 1)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """In named steps, since the time that TVM takes to fuse multiply-adds doubles with each."""
    *higher, constant = coefficients
    if not higher:
        return like(x, constant)
    return let(_polynomial(x, higher), lambda total: total * x + like(x, constant))
