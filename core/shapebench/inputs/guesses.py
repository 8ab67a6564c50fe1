"""Other values to try for an input, after a run has failed on the first."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from shapebench.arrays import Array

Shapes = Mapping[str, tuple[int, ...]]
Guess = Callable[[Array, Shapes, np.random.Generator], Array | float]
"""From the places in an input, counted from 0, and the shapes of all inputs, to its values."""

_RANGE = re.compile(r"range\D{0,12}\[(-?\d+), ?(-?\d+)([\])])")
_MOST_AXES = 6


def guesses(reason: str, shapes: Shapes, hints: Sequence[float], floats: bool) -> Iterator[Guess]:
    """The likeliest first. `hints` are constants of the graph near the failure."""
    if found := _RANGE.search(reason):
        low, high = max(0, int(found[1])), int(found[2]) + (found[3] == "]")
        if low < high:
            yield functools.partial(_whole, low, high)
    if floats:
        yield functools.partial(_whole, 16, 65)
    # These suit a count, a Reshape's target, a list of axes and an index.
    yield lambda places, shapes, random: 1
    yield lambda places, shapes, random: np.where(places == 0, -1, 1)
    yield lambda places, shapes, random: places
    yield lambda places, shapes, random: 0
    largest = sorted(shapes, key=lambda name: -np.prod(shapes[name], dtype=float))
    yield functools.partial(_last_sizes, largest[0])
    axes = {size: (name, axis) for name in largest[::-1] for axis, size in enumerate(shapes[name])}
    longest = [axes[size] for size in sorted(axes, reverse=True)[:_MOST_AXES]]
    yield from (functools.partial(_size, *axis) for axis in longest)
    yield from (functools.partial(_constant, hint) for hint in hints)
    yield from (functools.partial(_shares, *axis) for axis in longest)
    if floats:
        yield lambda places, shapes, random: random.uniform(0.05, 0.95, places.shape)
        yield _rising


def _rising(places: Array, _: Shapes, random: np.random.Generator) -> Array:
    """As the corners of a box do. The first is below 1, and so may be an index."""
    return np.cumsum(random.uniform(0.1, 0.9, places.shape), axis=-1).reshape(places.shape)


def _whole(low: int, high: int, places: Array, _: Shapes, random: np.random.Generator) -> Array:
    return random.integers(low, high, places.shape)


def _last_sizes(name: str, places: Array, shapes: Shapes, _: object) -> Array:
    width = places.shape[-1] if places.ndim else 1
    return np.resize([1] * (width - len(shapes[name])) + list(shapes[name][-width:]), places.shape)


def _size(name: str, axis: int, places: Array, shapes: Shapes, _: object) -> int:
    return shapes[name][axis]


def _shares(name: str, axis: int, places: Array, shapes: Shapes, _: object) -> Array:
    """They add up to the size, as the lengths of packed sequences do."""
    return np.asarray((shapes[name][axis] + places) // max(1, places.size))


def _constant(value: float, *_: object) -> float:
    return value
