"""Counting requests by shape in bounded memory, and drawing a replay from the counts."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, TypeVar

import numpy as np

MOST_SHAPES = 100_000

Key = TypeVar("Key", bound=Hashable)


def spread(weights: Mapping[Key, float], count: int, offset: float = 0.5) -> list[Key]:
    """`count` keys at even steps through the weights, so that each gets just its share."""
    keys = sorted(weights)  # type: ignore[type-var]
    ends = np.cumsum([weights[key] for key in keys], dtype=float)
    places = np.searchsorted(ends, (np.arange(count) + offset) * ends[-1] / count, side="right")
    return [keys[min(place, len(keys) - 1)] for place in places]


class Tally(Generic[Key]):
    """Exact up to `most` different keys. Beyond that, an even sample stands for them."""

    def __init__(self, size_of: Callable[[Key], int], most: int = MOST_SHAPES) -> None:
        self.weights: dict[Key, float] = {}
        self.total = 0
        self.exact = True
        self._size_of, self._most = size_of, most
        self._extremes: list[Key] = []
        self._random = random.Random(0)

    def add(self, key: Key, count: int) -> None:
        self.total += count
        self.weights[key] = self.weights.get(key, 0) + count
        if len(self.weights) > self._most:
            self._thin()

    def extremes(self) -> list[Key]:
        """The smallest and the largest key of all."""
        keys = sorted([*self.weights, *self._extremes])  # type: ignore[type-var]
        return [min(keys, key=self._size_of), max(keys, key=self._size_of)]

    def _thin(self) -> None:
        self._extremes, self.exact, count = self.extremes(), False, self._most // 4
        kept = Counter(spread(self.weights, count, self._random.random()))
        self.weights = {key: times * self.total / count for key, times in kept.items()}
