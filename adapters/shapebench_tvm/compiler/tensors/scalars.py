"""Arithmetic on TVM expressions that are scalars or vectors alike."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from tvm import tirx

Expr: TypeAlias = Any  # TVM ships no usable types for its expressions.
_namer: ContextVar[Callable[[Expr], Expr] | None] = ContextVar("namer", default=None)


def lanes(x: Expr) -> int:
    return 1 if isinstance(x, int) else int(x.ty.dtype.lanes)


def dtype_of(x: Expr) -> str:
    return str(x.ty.dtype.with_lanes(1))


def is_float(dtype: str) -> bool:
    return "float" in dtype


def vector_type(dtype: str, width: int) -> str:
    return dtype if width == 1 else f"{dtype}x{width}"


def number(value: float, dtype: str) -> Expr:
    return tirx.const(float(value) if is_float(dtype) else int(value), dtype)


def like(x: Expr, value: float) -> Expr:
    return spread(number(value, dtype_of(x)), lanes(x))


def spread(x: Expr, width: int) -> Expr:
    return x if lanes(x) == width else tirx.Broadcast(x, width)


def cast(x: Expr, dtype: str) -> Expr:
    if isinstance(x, int):
        return number(x, dtype)
    if dtype_of(x) == dtype:
        return x
    if dtype == "bool":
        return tirx.Not(tirx.EQ(x, like(x, 0)))  # NaN is true.
    return tirx.Cast(vector_type(dtype, lanes(x)), x)


def bitcast(x: Expr, dtype: str) -> Expr:
    width = lanes(x) * np.dtype(dtype_of(x)).itemsize // np.dtype(dtype).itemsize
    return tirx.reinterpret(vector_type(dtype, width), x)


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    width = max(map(lanes, (condition, then, otherwise)))
    return tirx.Select(*(spread(x, width) for x in (condition, then, otherwise)))


def is_nan(x: Expr) -> Expr:
    return tirx.Not(tirx.EQ(x, x))


def at_least(x: Expr, low: Expr) -> Expr:
    """Unlike TVM's `max`, this keeps a NaN in `x`."""
    low = like(x, low) if isinstance(low, int | float) else low
    return let(x, lambda v: select(v < low, low, v)) if _floats(x) else tirx.max(x, low)


def at_most(x: Expr, high: Expr) -> Expr:
    high = like(x, high) if isinstance(high, int | float) else high
    return let(x, lambda v: select(v > high, high, v)) if _floats(x) else tirx.min(x, high)


def absolute(x: Expr) -> Expr:
    if dtype_of(x).startswith("u"):
        return x
    return tirx.abs(x) if _floats(x) else let(x, lambda v: tirx.max(v, like(v, 0) - v))


def is_in_kernel() -> bool:
    """If not, sizes are being worked out."""
    return _namer.get() is not None


def clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    return at_most(at_least(x, low), high)


def let(value: Expr, body: Callable[[Expr], Expr]) -> Expr:
    """Name a value that is used more than once. TVM's passes would visit every copy."""
    return body(namer(value) if (namer := _namer.get()) else value)


@contextmanager
def named_by(namer: Callable[[Expr], Expr]) -> Iterator[None]:
    """Have `let` compute its values in statements of the kernel that is being written."""
    token = _namer.set(namer)
    try:
        yield
    finally:
        _namer.reset(token)


def lanes_of(x: Expr, first: int, count: int = 1) -> Expr:
    return x if lanes(x) == 1 else tirx.Shuffle([x], list(range(first, first + count)))


def _floats(x: Expr) -> bool:
    return is_float(dtype_of(x))


@dataclass(frozen=True)
class Fold:
    """A reduction that may be done in any order."""

    identity: Callable[[str], float]
    step: Callable[..., Expr]
    """From the total so far and an element of each operand, the next total."""
    registers: int = 0
    """How many to leave free, for what steps hold on their way."""

    def start(self, dtype: str, width: int) -> Expr:
        return spread(number(self.identity(dtype), dtype), width)


SUM = Fold(lambda _: 0, lambda total, x: total + x)
PRODUCT = Fold(lambda _: 1, lambda total, x: total * x)
DOT = Fold(lambda _: 0, lambda total, a, b: a * b + total)
MAX = Fold(lambda dtype: -math.inf if is_float(dtype) else np.iinfo(dtype).min, tirx.max)
MIN = Fold(lambda dtype: math.inf if is_float(dtype) else np.iinfo(dtype).max, tirx.min)
