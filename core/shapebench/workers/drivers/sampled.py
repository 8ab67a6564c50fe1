"""A mix of which each launch replays a sample, so that launches are short and many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapebench.arrays import Array
from shapebench.workers.drivers.closed_loop import FEWEST_REQUESTS, Replay, TimeCalls, in_turns

SAMPLE_S = 0.4
"""A sample is what the slowest row could replay in this time, if all were the largest."""
SAMPLE_BLOCKS = 3
ALIKE = 0.05
"""How far a sample's mean size, and mean square size, may be from those of the whole replay."""
DEAR, FORGETFUL = 1.15, 1.05


@dataclass(frozen=True, kw_only=True)
class SampledReplay(Replay):
    """The first launch meets every request, for memory and first sights. The others meet only
    their sample, unless a runtime keeps too few shapes for that to give the same times.
    """

    sizes: Sequence[int]
    """Of each request, in values."""
    one_shape: bool = False
    """Meeting any request is then as good as meeting all."""
    samples: Sequence[Sequence[int]] = ()
    number: int = 0
    forgets: bool = False

    @property
    def meets_all(self) -> bool:
        return self.forgets or not self.number or len(self.samples) == 1

    @property
    def timed(self) -> Sequence[int]:
        return self.samples[self.number % len(self.samples)] if self.samples else self.order

    @property
    def first_pass(self) -> Sequence[int]:
        met = self.order if self.meets_all and not self.one_shape else self.timed
        return list(reversed(dict.fromkeys(met)))

    def fitted(self, slowest_call_s: float, number: int) -> Self:
        if self.samples:
            return replace(self, number=number)
        order = Replay.fitted(self, slowest_call_s, number).order
        most = len(order) // max(FEWEST_REQUESTS, int(SAMPLE_S / slowest_call_s))
        deals = (deal(order, self.sizes, count) for count in range(most, 1, -1))
        samples = next((each for each in deals if self._are_alike(each, order)), [order])
        return replace(self, order=order, whole=True, samples=samples, number=number)

    def trial_turns(self) -> Sequence[TimeCalls]:
        """Another sample, each turn twice: only the second time are its shapes surely kept."""
        if self.number or self.one_shape or len(self.samples) < 2:
            return ()
        parts = np.array_split(self.samples[-1], self.blocks)
        return in_turns([part for part in parts for _ in range(2)], self.first_pass[-1])

    def after_trial(self, first_pass: Sequence[Array], trial: Sequence[Array]) -> Self:
        first = dict(zip(self.first_pass, np.concatenate(first_pass), strict=True))
        new = sum(first[request] for request in self.samples[-1])
        later, again = (np.concatenate(trial[start::2]).sum() for start in (0, 1))
        forgets = bool(new > DEAR * again and later > FORGETFUL * again)
        return replace(self, forgets=self.forgets or forgets)

    def _are_alike(self, samples: Sequence[Sequence[int]], order: Sequence[int]) -> bool:
        """Where a few large requests take much of the time, each sample needs its part of them."""

        def moments(requests: Sequence[int]) -> Array:
            sizes = np.take(self.sizes, requests).astype(float)
            return np.array([sizes.mean(), (sizes**2).mean()])

        whole = moments(order)
        return all(np.allclose(moments(sample), whole, rtol=ALIKE) for sample in samples)


def deal(order: Sequence[int], sizes: Sequence[int], count: int) -> list[list[int]]:
    """Split a replay by size, back and forth as teams are picked. Each part keeps its order.

    Neighbours get like requests, so the parts come in bit-reversed order: any first few span all.
    """
    ranks = np.argsort(np.argsort(np.take(sizes, order), kind="stable"))
    laps, seats = np.divmod(ranks, count)
    takers = np.where(laps % 2, count - 1 - seats, seats)
    spread = sorted(range(count), key=lambda taker: f"{taker:b}"[::-1])
    return [np.compress(takers == taker, order).tolist() for taker in spread]
