"""The one engine that every measuring command hands its rows to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shapebench.config.timing import TimingConfig
from shapebench.files import MB
from shapebench.measure.launch import LaunchOutcome, run_launch
from shapebench.measure.samples import ComparisonGroup, GroupSamples, RowSamples
from shapebench.progress import Progress, silent
from shapebench.results.document import Result
from shapebench.results.interim import Interim
from shapebench.workers.pool import WorkerPool

WORKER_BYTES = 250 * MB
COPIES_OF_WEIGHTS = 3
"""Runtimes hold weights as mapped, as repacked, and for a moment once more."""
MEMORY_SHARE = 0.8


def measure(
    groups: Sequence[ComparisonGroup],
    timing: TimingConfig,
    pool: WorkerPool,
    progress: Progress = silent,
) -> list[GroupSamples]:
    *_, samples = launches(groups, timing, pool, progress)
    return samples


def measure_until_interrupted(
    groups: Sequence[ComparisonGroup],
    timing: TimingConfig,
    pool: WorkerPool,
    progress: Progress,
    interim: Callable[[Sequence[GroupSamples]], Result] | None = None,
) -> tuple[list[GroupSamples], bool]:
    """Also returns whether it is complete. Ctrl-C keeps the whole launches, if there are any."""
    samples: list[GroupSamples] = []
    try:
        for so_far in launches(groups, timing, pool, silent if interim else progress):
            samples = so_far
            if interim:
                done = max(len(row.launches) for group in samples for row in group.rows.values())
                progress(Interim("Measuring", done / timing.launches, None, interim(samples)))
    except KeyboardInterrupt:
        if not any(row.launches for group in samples for row in group.rows.values()):
            raise
        return samples, False
    return samples, True


def launches(
    groups: Sequence[ComparisonGroup], timing: TimingConfig, pool: WorkerPool, progress: Progress
) -> Iterator[list[GroupSamples]]:
    """Yields all that has been measured: at first nothing, and then again after each launch."""
    host, requests = pool.host.describe().id, [_put_requests(group, pool) for group in groups]
    samples = [
        GroupSamples(g.workload, g.driver, host, {r.id: RowSamples(r, r.problem) for r in g.rows})
        for g in groups
    ]
    yield list(samples)
    for number in range(timing.launches):
        for place, group in enumerate(groups):
            where = f" at {group.workload.traffic.id}" if len(groups) > 1 else ""
            progress(f"Measuring{where}: launch {number + 1} of {timing.launches}")
            memory = pool.host.free_memory() * MEMORY_SHARE
            for part, ids in enumerate(parts(samples[place], memory)):
                so_far = samples[place]
                outcome = run_launch(so_far, ids, requests[place], number, part, timing, pool)
                samples[place] = _with_launch(so_far, outcome)
                yield list(samples)


def parts(group: GroupSamples, memory: float) -> list[list[str]]:
    """The rows that run together: all of them if they fit. Otherwise twins stay together; or, if
    there are none, each part has one anchor row, through which the others are compared.
    """
    arrays = sum(array.nbytes for feeds in group.workload.requests for array in feeds.values())
    running = {key: row for key, row in group.rows.items() if row.problem is None}

    def need(ids: Sequence[str]) -> float:
        return sum(WORKER_BYTES + arrays + _expected_peak(running[key]) for key in ids)

    twins = {key: row.row.spec.twin for key, row in group.rows.items() if row.row.spec.twin}
    units: dict[str, list[str]] = {}
    for key in running:
        units.setdefault(twins.get(key, key), []).append(key)
    if not units:
        return []
    originals = (key for key, row in running.items() if row.row.spec.build == "original")
    anchor = [] if twins else units.pop(next(originals, next(iter(running))))
    made = [list(anchor)]
    for unit in units.values():
        if len(made[-1]) > len(anchor) and need(made[-1] + unit) > memory:
            made.append(list(anchor))
        made[-1] += unit
    return made


def _with_launch(group: GroupSamples, outcome: LaunchOutcome) -> GroupSamples:
    rows = dict(group.rows)
    for key, samples in outcome.samples.items():
        rows[key] = replace(rows[key], launches=[*rows[key].launches, samples])
    for key, problem in outcome.problems.items():
        rows[key] = replace(rows[key], problem=problem)
    other_load = [*group.other_load, outcome.other_load]
    return replace(group, driver=outcome.driver, rows=rows, other_load=other_load)


def _expected_peak(row: RowSamples) -> float:
    if row.launches:
        return row.launches[0].usage.peak_bytes
    return COPIES_OF_WEIGHTS * row.row.require_artifact().size


def _put_requests(group: ComparisonGroup, pool: WorkerPool) -> Path:
    """The workload's requests, then the one at the second shape, which all its rows share."""
    seconds = [row.spec.second.reference.inputs[0] for row in group.rows if row.spec.second]
    return pool.put_sets([*group.workload.requests, *seconds[:1]])
