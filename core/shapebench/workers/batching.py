"""Joining requests into one batch, as a server does."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapebench.arrays import Arrays
from shapebench.deploy.routing import Padding


@dataclass(frozen=True)
class Batching:
    axes: Mapping[str, int]
    """The batch axis of each input that has one."""
    padding: Padding | None = None

    def key(self, feeds: Arrays) -> Hashable:
        """Requests can be joined if theirs are equal. An input with no batch axis serves all."""
        shapes = {name: array.shape for name, array in feeds.items()}
        if self.padding:
            shapes = self.padding.grown(shapes, -self.length(feeds))
        shared = (array.tolist() for name, array in feeds.items() if name not in self.axes)
        return *shapes.values(), *map(repr, shared)

    def length(self, feeds: Arrays) -> int:
        if not self.padding:
            return 0
        name, axes = next(iter(self.padding.input_axes.items()))
        return int(feeds[name].shape[axes[0]])

    def amounts(self, requests: Sequence[Arrays]) -> list[int]:
        """By how much each is padded."""
        lengths = list(map(self.length, requests))
        longest = max(lengths)
        return [longest - length for length in lengths]

    def join(self, requests: Sequence[Arrays]) -> Arrays:
        if padding := self.padding:
            pairs = zip(requests, self.amounts(requests), strict=True)
            requests = [padding.pad(feeds, amount) if amount else feeds for feeds, amount in pairs]
        return requests[0] | {
            name: np.concatenate([feeds[name] for feeds in requests], axis)
            for name, axis in self.axes.items()
        }
