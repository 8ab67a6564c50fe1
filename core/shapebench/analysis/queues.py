"""The figures of a row under real arrivals, and what is to be said of them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from shapebench.analysis.statistics import ALPHA, critical_t
from shapebench.arrays import Array
from shapebench.config.arrivals import FEWEST_REQUESTS, PERCENTILES
from shapebench.findings.arrivals import FewInTail, GeneratorBehind, Overload
from shapebench.findings.finding import Caveat
from shapebench.measure.samples import RowSamples
from shapebench.results.document import Interval, Queueing, Row
from shapebench.results.wording import label
from shapebench.workers.drivers.paced import Paced
from shapebench.workers.queueing import poisson_gaps, simulate

SECTIONS, LONG_RUN = 6, 30_000
MOST_LAG = 0.1
"""Of a call's own time, as it holds up the queue just as much."""


def statistic_of(latencies: Array, name: str) -> float:
    mean = name == "mean"
    return float(latencies.mean() if mean else np.percentile(latencies, PERCENTILES[name]))


def interval(latencies: Array, long_run: Array, name: str) -> Interval | None:
    """By sectioning, as slow requests come in bursts. A short run often lacks the worst bursts
    altogether, which no section can show, so it also reaches past what a `long_run` would give.
    """
    if len(latencies) < FEWEST_REQUESTS[name]:
        return None
    whole, expected = statistic_of(latencies, name), statistic_of(long_run, name)
    parts = np.log(
        [statistic_of(part, name) / whole for part in np.array_split(latencies, SECTIONS)]
    )
    error = math.sqrt(parts @ parts / SECTIONS / (SECTIONS - 1))
    factor = math.exp(critical_t(ALPHA, SECTIONS - 1) * error)
    return Interval(low=whole / factor, high=max(whole * factor, expected * math.exp(error)))


def _long_run(driver: Paced, sizes: Array, service_ms: Array) -> Array:
    """The latencies of many more arrivals, with calls that are drawn from the measured ones."""
    random, known = np.random.default_rng(driver.seed), np.unique(sizes)
    draws = {n: random.choice(service_ms[sizes == n] / n, LONG_RUN) for n in known.tolist()}
    nearest = [int(known[abs(known - size).argmin()]) for size in range(driver.max_batch + 1)]

    def service(batch: list[int]) -> float:
        return float(draws[nearest[len(batch)]][batch[0]] * len(batch))

    due = np.cumsum(poisson_gaps(driver.seed, 0, LONG_RUN)) * 1e3 / driver.rate
    keys = np.take(driver.keys, np.resize(driver.order or [0], LONG_RUN))
    return simulate(due, keys, driver.instances, driver.max_batch, driver.batch_wait_ms, service)


def queueing(samples: RowSamples, driver: Paced, latencies_ms: Array) -> Queueing:
    turns = samples.served
    sizes = np.array([len(batch) for turn in turns for batch in turn.batches])
    service_ms = np.concatenate([turn.service_ns for turn in turns]) / 1e6
    lag_ms = np.concatenate([turn.lag_ns for turn in turns]) / 1e6
    backlog = turns[-1].backlog
    least = backlog.load(driver.rate, driver.instances, driver.max_batch)
    overloaded = backlog.overloaded or least >= 1
    load = least if overloaded else min(1, backlog.load(driver.rate, driver.instances))
    own_ms = float(np.average(service_ms, weights=sizes))
    found: dict[str, Interval | None] = {}
    if not overloaded:
        long_run = _long_run(driver, sizes, service_ms + lag_ms)
        found = {name: interval(latencies_ms, long_run, name) for name in FEWEST_REQUESTS}
    return Queueing(
        rate=driver.rate,
        max_batch=driver.max_batch,
        batch_wait_ms=driver.batch_wait_ms,
        padded=bool(driver.batching and driver.batching.padding and driver.max_batch > 1),
        requests=len(latencies_ms),
        wait_ms=max(0.0, float(latencies_ms.mean()) - own_ms),
        service_ms=own_ms,
        lag_ms=float(np.average(lag_ms, weights=sizes)),
        mean_batch=float(np.mean(sizes)),
        load=load,
        overloaded=overloaded,
        intervals_ms={name: each for name, each in found.items() if each},
    )


def queue_warnings(rows: Sequence[Row], tails: Sequence[str]) -> Iterator[Caveat]:
    """`tails` are the statistics that are shown."""
    is_gate = len({row.model for row in rows if not row.variant}) > 1
    names = {row.id: f"{row.model} " * is_gate + label(row) for row in rows}
    for workload in dict.fromkeys(row.workload for row in rows):
        own = [(row, row.queue) for row in rows if row.queue and row.workload == workload]
        if over := [(row, queue) for row, queue in own if queue.overloaded]:
            most = max(queue.rate / queue.load for _, queue in over)
            yield Overload(tuple(names[row.id] for row, _ in over), over[0][1].rate, most)
        if late := [(row, q) for row, q in own if q.lag_ms > MOST_LAG * q.service_ms]:
            most = max(queue.lag_ms for _, queue in late)
            yield GeneratorBehind(tuple(names[row.id] for row, _ in late), most)
        for name in tails:
            few = [(r, q) for r, q in own if not q.overloaded and name not in q.intervals_ms]
            if few:
                count, needed = min(queue.requests for _, queue in few), FEWEST_REQUESTS[name]
                yield FewInTail(tuple(names[row.id] for row, _ in few), name, count, needed)
                break
