"""The one engine that every measuring command hands its rows to."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shapebench.config.timing import TimingConfig
from shapebench.files import MB
from shapebench.measure.budget import Budget
from shapebench.measure.launch import LaunchOutcome, run_launch
from shapebench.measure.samples import ComparisonGroup, GroupSamples, RowSamples
from shapebench.measure.stopping import is_look, rows_to_time
from shapebench.measure.untimed import check_untimed
from shapebench.progress import Advance, Progress, silent
from shapebench.results.document import Result, Stopped
from shapebench.results.interim import Interim
from shapebench.workers.pool import WorkerPool

WORKER_BYTES = 250 * MB
COPIES_OF_WEIGHTS = 3
"""Runtimes hold weights as mapped, as repacked, and for a moment once more."""
MEMORY_SHARE = 0.8

Summary = Callable[[Sequence[GroupSamples]], Result]
"""Makes the result of the samples so far."""


def measure(
    groups: Sequence[ComparisonGroup],
    timing: TimingConfig,
    pool: WorkerPool,
    progress: Progress = silent,
) -> list[GroupSamples]:
    """With a fixed number of launches."""
    *_, samples = launches(groups, replace(timing, time_s=None), pool, progress)
    return samples


def measure_until_interrupted(
    groups: Sequence[ComparisonGroup],
    timing: TimingConfig,
    pool: WorkerPool,
    progress: Progress,
    summary: Summary | None = None,
) -> tuple[list[GroupSamples], bool]:
    """Also returns whether it is complete. Ctrl-C keeps the whole launches, if there are any."""
    samples: list[GroupSamples] = []
    try:
        for so_far in launches(groups, timing, pool, progress, summary):
            samples = so_far
    except KeyboardInterrupt:
        if not any(row.launches for group in samples for row in group.rows.values()):
            raise
        return samples, False
    return samples, True


def launches(
    groups: Sequence[ComparisonGroup],
    timing: TimingConfig,
    pool: WorkerPool,
    progress: Progress,
    summary: Summary | None = None,
) -> Iterator[list[GroupSamples]]:
    """Yields all that has been measured: at first nothing, and then again after each launch.

    Only with a `summary` can it see what is settled, and stop early.
    """
    host, requests = pool.host.describe().id, [_put_requests(group, pool) for group in groups]
    stopped: Stopped | None = "early" if timing.time_s is not None else None
    samples = [
        GroupSamples(
            g.workload,
            g.driver,
            host,
            {r.id: RowSamples(r, r.problem, (), stopped) for r in g.rows},
        )
        for g in groups
    ]
    yield list(samples)
    if pool.host.describe().emulated:
        yield [check_untimed(group, pool, progress) for group in samples]
        return
    budget, wanted = Budget(timing), {row.id for group in groups for row in group.rows}
    crowded: set[int] = set()
    for number in itertools.count():
        step = f"Measuring: launch {number + 1}" + f" of {timing.launches}" * (not stopped)
        result = summary(samples) if summary else None
        if result and stopped and is_look(number):
            wanted = rows_to_time(result)
        if not any(_running(group, wanted) for group in samples):
            return
        if budget.is_spent:
            yield [_out_of_time(group, number - 1) for group in samples]
            return
        done, left_s = budget.done, budget.left_s
        progress(Interim(step, done, left_s, result) if result else Advance(step, done, left_s))
        for place, group in enumerate(samples):
            memory = 0 if place in crowded else pool.host.free_memory() * MEMORY_SHARE
            waiting = parts(replace(group, rows=_running(group, wanted)), memory)
            for part, ids in enumerate(waiting):
                so_far = samples[place]
                outcome = run_launch(so_far, ids, requests[place], number, part, timing, pool)
                if place not in crowded and _crowded_out(so_far, ids, outcome):
                    crowded.add(place)
                    waiting += parts(replace(so_far, rows=_running(so_far, ids)), 0)
                    continue
                samples[place] = _with_launch(so_far, outcome, budget.elapsed_s())
                yield list(samples)
        budget.count_launch()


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


def _crowded_out(group: GroupSamples, ids: Sequence[str], outcome: LaunchOutcome) -> bool:
    """A suspended row keeps its accelerator's memory, so another may fail that would fit alone."""
    accelerated = [key for key in ids if group.rows[key].is_accelerated]
    problems = filter(None, map(outcome.problems.get, accelerated))
    return len(accelerated) > 1 and any(each.stage in ("load", "warm-up") for each in problems)


def _with_launch(group: GroupSamples, outcome: LaunchOutcome, end_s: float) -> GroupSamples:
    rows = dict(group.rows)
    for key, samples in outcome.samples.items():
        rows[key] = replace(
            rows[key], launches=[*rows[key].launches, replace(samples, end_s=end_s)]
        )
    for key, problem in outcome.problems.items():
        rows[key] = replace(rows[key], problem=problem)
    other_load = [*group.other_load, outcome.other_load]
    return replace(group, driver=outcome.driver, rows=rows, other_load=other_load)


def _running(group: GroupSamples, wanted: Collection[str]) -> dict[str, RowSamples]:
    return {
        key: row
        for key, row in group.rows.items()
        if key in wanted and not (row.problem or group.driver.has_ended(row.served))
    }


def _out_of_time(group: GroupSamples, last: int) -> GroupSamples:
    def marked(row: RowSamples) -> RowSamples:
        was_in = row.stopped and row.launches and row.launches[-1].number == last
        return replace(row, stopped="time") if was_in else row

    return replace(group, rows={key: marked(row) for key, row in group.rows.items()})


def _expected_peak(row: RowSamples) -> float:
    if row.launches:
        return row.launches[0].usage.peak_bytes
    return COPIES_OF_WEIGHTS * row.row.require_artifact().size


def _put_requests(group: ComparisonGroup, pool: WorkerPool) -> Path:
    """The workload's requests, then the one at the second shape, which all its rows share."""
    seconds = [row.spec.second.reference.inputs[0] for row in group.rows if row.spec.second]
    return pool.put_sets([*group.workload.requests, *seconds[:1]])
