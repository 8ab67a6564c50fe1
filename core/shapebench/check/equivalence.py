"""When two outputs count as the same. docs/equivalence.md gives the reasons for each part."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from shapebench.arrays import Array, dtype_name, show_shape
from shapebench.containers import SHAPES, split

FLOOR = 1e-3
CHANNEL_VALUES = 64
SENTINEL = 1e8


def peak_error(got: Array, want: Array) -> float:
    """The largest difference, as a share of the largest value in its tensor or its channel."""
    difference = abs(got - want)
    return max(
        float(np.max(difference.max(axes, keepdims=True) / peaks)) for axes, peaks in _peaks(want)
    )


def _peaks(want: Array) -> list[tuple[tuple[int, ...] | None, Array]]:
    """Of the whole tensor and of each kind of channel, with the axes that they are taken over."""
    size = abs(want)
    floor = FLOOR * max(1.0, float(size.max()))
    channels = [
        tuple(other for other in range(want.ndim) if other != axis)
        for axis, length in enumerate(want.shape)
        if 1 < length <= want.size // CHANNEL_VALUES
    ]
    return [(axes, np.maximum(size.max(axes, keepdims=True), floor)) for axes in [None, *channels]]


def _rms(values: Array) -> float:
    return math.sqrt(np.mean(np.square(abs(values))))


def rms_error(got: Array, want: Array) -> float:
    """For arithmetic so coarse that one flipped rounding moves single values a long way."""
    return _rms(got - want) / max(_rms(want), FLOOR)


@dataclass(frozen=True)
class Tolerance:
    name: str
    measure: Callable[[Array, Array], float]
    limit: float
    margin: float = 1e-4
    """Within this share of a tensor's peak, values are at a tie or on a rounding edge."""

    def allowance(self, want: Array) -> Array | float:
        """How far each value of a float output may be off, as far as it alone can tell."""
        ordinary = np.where(abs(want) < SENTINEL, want, 0).astype(float)
        if self.measure is rms_error:
            return self.limit * max(_rms(ordinary), FLOOR)
        return self.limit * functools.reduce(np.minimum, (each for _, each in _peaks(ordinary)))


FP32 = Tolerance("fp32", peak_error, 3e-3)
HALF = Tolerance("16-bit", rms_error, 0.1, margin=0.01)
QUANTIZED = Tolerance("quantized", rms_error, 0.3)


def rule_for(
    model_precision: str, arithmetic: str = "fp32", limit: float | None = None
) -> Tolerance:
    if model_precision == "int8":
        rule = QUANTIZED
    else:
        rule = FP32 if model_precision in ("fp32", "int4") and arithmetic == "fp32" else HALF
    return rule if limit is None else replace(rule, limit=limit)


@dataclass(frozen=True)
class Difference:
    """How far an output is from its reference. Whether that is too far is the rule's to say."""

    error: float = 0.0
    """Infinite if no tolerance would do."""
    output: str = ""
    fault: str = ""
    """What makes the error infinite."""

    def explain(self, rule: Tolerance) -> str:
        excess = f"is off by {self.error:.2g}, over the limit of {rule.limit:g}"
        return f"'{self.output}' {self.fault or excess}"


def worst(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda found: found.error, default=Difference())


def compare(got: Mapping[str, Array], want: Mapping[str, Array], rule: Tolerance) -> Difference:
    """The worst difference over the outputs in `want`."""

    def pairs(name: str) -> Iterable[tuple[Array, Array]]:
        """Each tensor of a sequence has a scale of its own."""
        if (shapes := want.get(name + SHAPES)) is None or got[name].shape != want[name].shape:
            return [(got[name], want[name])]
        return zip(split(got[name], shapes), split(want[name], shapes), strict=True)

    return worst(difference(name, *pair, rule) for name in want for pair in pairs(name))


def difference(name: str, got: Array, want: Array, rule: Tolerance) -> Difference:
    def fault(text: str) -> Difference:
        return Difference(math.inf, name, text)

    if got.shape != want.shape:
        return fault(f"has shape {show_shape(got.shape)}, not {show_shape(want.shape)}")
    if dtype_name(got) != dtype_name(want):
        return fault(f"is {dtype_name(got)}, not {dtype_name(want)}")
    if not want.size:
        return Difference(0.0, name)
    if not is_float(want):
        wrong = int(np.count_nonzero(got != want))
        return fault(f"differs in {wrong} of {want.size} values") if wrong else Difference(0, name)

    wide = np.result_type(np.complex64 if want.dtype.kind == "c" else np.float32, _widest(want))
    got, want = np.atleast_1d(got.astype(wide)), np.atleast_1d(want.astype(wide))
    finite = np.isfinite(want)
    if not np.array_equal(np.isfinite(got), finite) or not np.array_equal(
        got[~finite], want[~finite], equal_nan=True
    ):
        return fault("has NaN or infinity in other places than the reference")
    # A fill value such as -1e9 would hide the rest of its tensor, so the two are judged apart.
    ordinary = abs(want) < SENTINEL
    if ordinary.all() and abs(got).max() < SENTINEL:
        return Difference(rule.measure(got, want), name)
    wide = np.result_type(wide, np.float64)
    got, want = got.astype(wide), want.astype(wide)
    return Difference(
        max(
            rule.measure(np.where(part, got, 0), np.where(part, want, 0))
            for part in _parts(want, finite, ordinary)
        ),
        name,
    )


def is_float(array: Array) -> bool:
    return any(word in dtype_name(array) for word in ("float", "complex"))


def _widest(array: Array) -> np.dtype[np.generic]:
    return array.dtype if array.itemsize > 4 else np.dtype(np.float32)


def _parts(want: Array, finite: Array, ordinary: Array) -> list[Array]:
    """Fill values are few distinct ones. Many large values are data, and set the tensor's scale."""
    large = finite & ~ordinary
    are_fill = len(np.unique(want[large])) <= max(2, int(large.sum()) // CHANNEL_VALUES)
    return [ordinary, large] if are_fill else [finite]
