"""What a queue's simulation needs to know: the time of each size of request, and of batch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from shapebench.arrays import Array
from shapebench.metrics import MetricName
from shapebench.workers.batching import Batching
from shapebench.workers.drivers.closed_loop import TimeCalls
from shapebench.workers.drivers.driver import Driver, Served, Turn
from shapebench.workers.drivers.paced import Serve, all_at_once
from shapebench.workers.protocol import Request

SINGLES_S, BATCHES_S = 0.25, 0.03
FEWEST_BATCHES = 4
"""The first is left out, and the median of the rest outvotes one stall."""
LEAST_GAIN = 0.95
"""A batch must cost at most this, for each request, of the best smaller one."""


@dataclass(frozen=True, kw_only=True)
class ServiceTimes(Driver):
    """Single requests, then ever larger batches while they pay. All instances are kept busy."""

    singles: Sequence[int]
    """Requests that stand for all, from the smallest to the largest."""
    is_mix: bool
    instances: int
    batching: Batching | None
    batch_sizes: Sequence[int]
    """From 1 up, or none."""
    most_s: float
    """A batch that takes longer is of no use."""

    @property
    def metric(self) -> MetricName:
        return "mean" if self.is_mix else "median"

    @property
    def batched(self) -> Sequence[int]:
        return [*dict.fromkeys(self.singles[len(self.singles) * n // 6] for n in (1, 3, 5))]

    @property
    def first_pass(self) -> Sequence[int]:
        return np.repeat(self.singles, self.instances).tolist()  # type: ignore[no-any-return]

    @property
    def openings(self) -> Collection[int]:
        return range(1, 1 + len(self.batch_sizes))

    def settling_turns(self) -> Sequence[TimeCalls]:
        return [TimeCalls(None, tuple(self.first_pass))]

    def turns(self, call_s: float) -> Sequence[Request[Turn]]:
        laps = int(np.clip(SINGLES_S / call_s / len(self.singles), 1 if self.is_mix else 4, 500))
        keys = range(max(self.batched) + 1)

        def batches(size: int) -> Serve:
            times = int(np.clip(BATCHES_S / call_s / size, FEWEST_BATCHES, 20)) * self.instances
            return all_at_once(self.batched, size, times, keys, self.batching)

        singles = TimeCalls(self.singles[0], tuple(self.first_pass) * laps)
        return [singles, *map(batches, self.batch_sizes)]

    def following(self, turn: Request[Turn], earlier: Sequence[Served]) -> Request[Turn] | None:
        if not earlier:
            return turn
        costs = [self.batch_s(each).sum() / len(each.batches[0]) for each in earlier]
        pays = len(costs) == 1 or costs[-1] < LEAST_GAIN * min(costs[:-1])
        return turn if pays and self.batch_s(earlier[-1]).min() < self.most_s else None

    def batch_s(self, turn: Served) -> Array:
        """For each of `batched`. Each instance's first call meets a new shape, and is left out."""
        calls = [(batch[0], ns) for batch, ns in zip(turn.batches, turn.service_ns, strict=True)]
        each = ([ns for request, ns in calls if request == own] for own in self.batched)
        return np.array([np.median(times[self.instances :]) / 1e9 for times in each])
