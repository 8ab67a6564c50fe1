"""Other values for an input set, to reach what ordinary noise does not. The mildest come first."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.inputs import roles
from shapebench.inputs.constraints import Constraint, Length, conformed
from shapebench.inputs.generate import FEW
from shapebench.inputs.index_ranges import Indices

SCALES = (-1, 4, 1 / 16, 16, 0, 64, 256)
SHIFTS = (1, 4, 32)
MOST_COMBINATIONS = 48
REDRAWS = 64
LARGEST_INTEGER = 2**16
"""An integer may be a size, and so decide how much memory a run takes."""


@dataclass(frozen=True)
class Variations:
    fixed: Collection[str]
    """The inputs whose values the user set."""
    indices: Mapping[str, Indices]
    seed: int
    constraints: Mapping[str, Constraint] = field(default_factory=dict)

    def free(self, feeds: Arrays, names: Collection[str]) -> list[str]:
        """Those of the inputs that can be given other values."""
        fed = (name for name in dict.fromkeys(names) if name in feeds and name not in self.fixed)
        filled = (name for name in fed if feeds[name].size)
        return [n for n in filled if feeds[n].dtype.kind in "biuf" or n in self.constraints]

    def of(self, feeds: Arrays, names: Collection[str], hints: Sequence[float]) -> Iterator[Arrays]:
        """One of these inputs at a time, by turns with several at once. It may never end.

        `hints` are constants that the graph sets them against.
        """
        free, random = self.free(feeds, names), np.random.default_rng(self.seed)

        def changes(name: str) -> Iterator[Arrays]:
            return ({name: array} for array in self._allowed(name, feeds[name], hints, random))

        def several() -> Arrays:
            picks = (itertools.islice(changes(name), random.geometric(0.3) - 1) for name in free)
            return {name: a for pick in picks for change in pick for name, a in change.items()}

        for turn in itertools.zip_longest(*map(changes, free)):
            for change in filter(None, turn):
                yield feeds | change
                if len(free) > 1:
                    yield feeds | several()
        while len(free) > 1:
            yield feeds | several()

    def combinations(self, feeds: Arrays, hints: Mapping[str, Sequence[float]]) -> list[Arrays]:
        """Of the flags, and of integers: each row of a short table, or else at and beside `hints`.

        To take each branch once is not enough: a later one may throw its result away.
        """
        choices: dict[str, list[Array]] = {}
        for name in self.free(feeds, feeds):
            if (array := feeds[name]).size > FEW or roles.is_mask(name):
                continue
            if array.dtype == bool:
                choices[name] = [array, np.asarray(~array)]
            elif array.dtype.kind in "iu":
                low, high = _bounds(array, self.indices.get(name))
                rows = range(low, high + 1) if high - low < MOST_COMBINATIONS else ()
                numbers = rows or near(hints.get(name, ()))
                others = (n for n in numbers if low <= n <= high and (array != n).any())
                choices[name] = [array, *(np.full_like(array, number) for number in others)]
        counts, random = [len(each) for each in choices.values()], np.random.default_rng(self.seed)
        every = itertools.product(*map(range, counts))
        picks: Iterable[Iterable[int]] = itertools.islice(every, 1, None)
        if math.prod(counts) > MOST_COMBINATIONS:  # Each value still has its turn.
            columns = (np.resize(range(count), MOST_COMBINATIONS) for count in counts)
            picks = zip(*map(random.permutation, columns), strict=True)
        return [
            feeds | {name: choices[name][at] for name, at in zip(choices, pick, strict=True)}
            for pick in picks
        ]

    def _allowed(
        self, name: str, array: Array, hints: Sequence[float], random: np.random.Generator
    ) -> Iterator[Array]:
        """Where the graph knows what suits an input, fresh draws of that take turns with others."""
        varied = () if array.dtype.kind == "U" else self._values(name, array, hints, random)
        rules = self.constraints.get(name, {})
        if all(isinstance(rule, Length) for rule in rules.values()):
            yield from varied
            return
        scales = name not in self.indices
        for turn, other in itertools.zip_longest(range(REDRAWS), varied):
            yield conformed(array, rules, [int(random.integers(2**32))], turn, scales)
            if other is not None:
                yield conformed(other, rules, [int(random.integers(2**32))])

    def _values(
        self, name: str, array: Array, hints: Sequence[float], random: np.random.Generator
    ) -> Iterator[Array]:
        made: Iterator[Array | float]
        if array.dtype == bool or roles.is_mask(name):
            made = iter([array == 0, 1, 0, random.integers(0, 2, array.shape)])
        elif array.dtype.kind == "f":
            made = _floats(array, hints, random)
        else:
            made = self._integers(array, hints, self.indices.get(name), random)
        for values in made:
            with np.errstate(over="ignore"):
                other = np.broadcast_to(values, array.shape).astype(array.dtype)
            if np.isfinite(other).all() and not np.array_equal(other, array):
                yield other

    def _integers(
        self,
        array: Array,
        hints: Sequence[float],
        table: Indices | None,
        random: np.random.Generator,
    ) -> Iterator[Array | float]:
        low, high = _bounds(array, table)
        plain = dict.fromkeys([*near(hints), 0, 1, 2, 3, 4, -1])
        yield from (number for number in plain if low <= number <= high)
        yield np.clip(array // 2, low, high)
        for most in (2, 16, 256) * 2:
            yield np.clip(random.integers(0, most, array.shape), low, high)


def near(hints: Sequence[float]) -> list[int]:
    """The integers at these, then those on either side."""
    return list(dict.fromkeys(round(hint) + step for step in (0, 1, -1) for hint in hints))


def _bounds(array: Array, table: Indices | None) -> tuple[int, int]:
    info = np.iinfo(array.dtype)
    low, high = (table.low, table.high - 1) if table else (info.min, info.max)
    return max(low, info.min, -LARGEST_INTEGER), min(high, info.max, LARGEST_INTEGER)


def _floats(
    array: Array, hints: Sequence[float], random: np.random.Generator
) -> Iterator[Array | float]:
    wide = array.astype(np.float64)
    if array.size <= FEW:  # A setting may be compared for equality.
        yield from (*hints, 0, 1)
    shifts = (side * shift for shift in SHIFTS for side in (1, -1))
    for scale, shift in zip(SCALES, [*shifts, 0.25], strict=True):
        yield from (wide * scale, wide + shift)
    for hint in hints:
        yield from (wide / 64 + hint + side * (1 + abs(hint)) / 2 for side in (1, -1))
    for scale in SCALES * 4:
        yield random.normal(random.normal(), 1, array.shape) * (scale or 1)
