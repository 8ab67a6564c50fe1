"""How far an output is from what the same artifact gave on another CPU."""

import math

import numpy as np

from shapebench.arrays import Array, dtype_name

_FLOOR = 1e-3
_FILL_VALUE = 1e8


def is_float(array: Array) -> bool:
    return any(word in dtype_name(array) for word in ("float", "complex"))


def is_discrete(array: Array) -> bool:
    """Indices, flags and strings. Bytes are mostly rounded numbers."""
    return not is_float(array) and dtype_name(array) not in ("int8", "uint8")


def deviation(got: Array, want: Array, lossy: bool) -> float:
    """The share of discrete values that differ. Of numbers, the relative peak or RMS error."""
    if got.shape != want.shape or dtype_name(got) != dtype_name(want):
        return math.inf
    if is_discrete(want):
        return np.count_nonzero(got != want) / max(want.size, 1)
    rounding, wide = 0 if is_float(want) else 1, complex if want.dtype.kind == "c" else float
    got, want = got.astype(wide).ravel(), want.astype(wide).ravel()
    known = np.isfinite(want)  # Runtimes differ in what they make of a NaN.
    got, want = got[known], want[known]
    if not np.isfinite(got).all():
        return math.inf
    errors, sizes = np.maximum(abs(got - want) - rounding, 0), abs(want)
    # Equal fill values, such as a mask's -1e9, would hide the rest of the tensor.
    counted = (sizes < _FILL_VALUE) | (errors > 0)
    if not counted.any():
        return 0.0
    error, size = (_size(values[counted], lossy) for values in (errors, sizes))
    return error / max(size, _FLOOR)


def _size(values: Array, lossy: bool) -> float:
    return float(np.sqrt(np.mean(np.square(values))) if lossy else values.max())
