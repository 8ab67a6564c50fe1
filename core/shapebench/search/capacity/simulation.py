"""A queue simulated from measured times. It only proposes rates: none is reported unconfirmed."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.analysis.queues import statistic_of
from shapebench.arrays import Array
from shapebench.inputs.workload import WorkloadData
from shapebench.workers.drivers.driver import Served
from shapebench.workers.queueing import poisson_gaps, simulate

ROUGH, FINE = 3_000, 30_000
"""Arrivals, to choose between deployments and to choose a rate."""
HALVINGS = 8
NEIGHBOURS = 0.2
MOST_LOAD = 0.95
"""Nearer to saturation, no run of bearable length could tell a long queue from a growing one."""


@dataclass(frozen=True, eq=False)
class Simulation:
    workload: WorkloadData
    seed: int
    instances: int
    service_s: Array
    """By the size of a batch less one, and then by its largest request."""
    batch_wait_ms: float = 0
    calls: Sequence[tuple[float, float]] = ((1.0, 1.0),)
    """Real ones, in order: the time that `service_s` gives each, and its own over that."""

    @property
    def max_batch(self) -> int:
        return len(self.service_s)

    @property
    def saturation(self) -> float:
        """The rate that keeps all instances busy with full batches, none of them padded."""
        batch_s = self.service_s[-1, self.workload.replay or [0]].mean() * self._slowdown
        return float(self.instances * self.max_batch / batch_s)

    @property
    def _slowdown(self) -> float:
        expected, factors = np.transpose(self.calls)
        return float(np.average(factors, weights=expected))

    def latencies_ms(self, rate: float, count: int) -> Array:
        """Of the arrivals that a real run with this seed begins with."""
        requests = np.resize(self.workload.replay or [0], count)
        due = np.cumsum(poisson_gaps(self.seed, 0, count)) / rate
        service_s, own, calls = self.service_s.tolist(), requests.tolist(), self.calls
        expected, reach = [each[0] for each in calls], math.ceil(len(calls) * NEIGHBOURS / 2)
        draws = np.random.default_rng(self.seed).random(count).tolist()

        def service(batch: list[int]) -> float:
            """Like a real call of about its length, as a stall weighs more in a short one."""
            times = service_s[len(batch) - 1]
            seconds: float = max([times[own[n]] for n in batch])
            low = max(0, bisect.bisect_left(expected, seconds) - reach)
            high = min(len(calls), bisect.bisect(expected, seconds) + reach)
            return 1e3 * seconds * calls[low + int(draws[batch[0]] * (high - low))][1]

        keys = np.take(self.workload.keys, requests)
        return simulate(
            due * 1e3, keys, self.instances, self.max_batch, self.batch_wait_ms, service
        )

    def alone_ms(self, statistic: str) -> float:
        """With no queue at all."""
        return statistic_of(self.service_s[0, self.workload.replay or [0]] * 1e3, statistic)

    def highest_rate(self, limits_ms: Mapping[str, float], count: int = ROUGH) -> float:
        """0 if none holds them."""
        low, high = 0.0, self.saturation * MOST_LOAD
        for _ in range(HALVINGS):
            latencies = self.latencies_ms(middle := (low + high) / 2, count)
            holds = all(statistic_of(latencies, name) <= ms for name, ms in limits_ms.items())
            low, high = (middle, high) if holds else (low, middle)
        return low

    def corrected(self, turns: Sequence[Served], is_short: bool) -> "Simulation":
        """By calls under real arrivals, which find cold caches and sleeping threads."""
        batches = [batch for turn in turns for batch in turn.batches]
        expected = [float(self.service_s[len(batch) - 1, batch].max()) for batch in batches]
        taken = np.concatenate([np.add(turn.service_ns, turn.lag_ns) for turn in turns]) / 1e9
        factors = taken / expected
        if is_short:  # A stall or two among a few calls would pass for the tail.
            factors = np.minimum(factors, np.percentile(factors, 75))
        return replace(self, calls=sorted(zip(expected, factors.tolist(), strict=True)))
