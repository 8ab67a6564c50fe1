"""Whether rows had the threads that they were given, and which count of a sweep is best."""

import math
from collections.abc import Iterator, Mapping, Sequence

from shapebench.analysis.statistics import ALPHA, Estimate
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.findings.threads import BestThreads, OtherThreads
from shapebench.results.document import Launch, Recommendation, Row
from shapebench.results.wording import figure, label


def other_threads(cases: Sequence[ModelWorkload], rows: Mapping[str, Row]) -> list[OtherThreads]:
    given = {case.id: case.resources for case in cases}
    names: dict[tuple[int, int, int], dict[str, None]] = {}
    for row in (row for row in rows.values() if row.launches):
        resources = given[row.workload]
        if row.threads != resources.threads:
            key = row.threads, resources.threads, resources.concurrency
            names.setdefault(key, {})[label(row)] = None
    return [OtherThreads(tuple(own), *key) for key, own in names.items()]


def best_threads(
    cases: Sequence[ModelWorkload], rows: Mapping[str, Row], advice: Sequence[Recommendation]
) -> Iterator[BestThreads]:
    """Workloads take no turns with one another, so these comparisons are not paired."""
    subjects = subject_cases(cases)
    by_throughput = any(case.resources.concurrency > 1 for case in cases)
    by_throughput &= not any(row.queue for row in rows.values())  # There the rate is given.
    sweeps: dict[str, dict[str, Row]] = {}
    for each in (each for each in advice if each.use):
        suffix = subjects[each.workload].swept
        sweeps.setdefault(each.workload.removesuffix(suffix), {})[suffix.strip()] = rows[
            each.use[0]
        ]
    for workload, leaders in sweeps.items():
        if len(leaders) > 1:
            yield fastest(workload if len(sweeps) > 1 else "", leaders, by_throughput)


def fastest(workload: str, leaders: Mapping[str, Row], by_throughput: bool) -> BestThreads:
    """Over the launches that all were in, as the machine may have drifted after those."""
    shared = set.intersection(*({n.number for n in row.launches} for row in leaders.values()))
    times = {
        name: _log_ms([n for n in row.launches if n.number in shared], by_throughput)
        for name, row in leaders.items()
    }
    best = min(times, key=lambda name: times[name].mean)
    alpha = ALPHA / math.comb(len(times), 2)  # The best is picked from the data.
    tied = tuple(
        name
        for name, time in times.items()
        if name != best and time.minus(times[best]).verdict(alpha) != "slower"
    )
    in_ms = {name: math.exp(time.mean) for name, time in times.items()}
    figures = {
        name: f"{figure(1e3 / ms)}/s" if by_throughput else f"{figure(ms)} ms"
        for name, ms in in_ms.items()
    }
    return BestThreads(workload, figures, best, label(leaders[best]), tied)


def _log_ms(launches: Sequence[Launch], by_throughput: bool) -> Estimate:
    """Requests that overlap and those that do not have only their wall time in common."""
    times = (
        sum(b.wall_ns for b in launch.blocks) / sum(b.count for b in launch.blocks) / 1e6
        if by_throughput
        else launch.time_ms
        for launch in launches
    )
    return Estimate.of([*map(math.log, times)])
