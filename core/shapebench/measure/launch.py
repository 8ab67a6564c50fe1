"""One launch: a fresh worker for each row, taking turns while the others are suspended."""

import random
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from shapebench.arrays import Arrays
from shapebench.check.checker import CheckResult, OutputChecker, overall
from shapebench.config.timing import TimingConfig
from shapebench.experiment.problems import Problem
from shapebench.files import MB
from shapebench.measure.samples import (
    GroupSamples,
    LaunchSamples,
    RowSamples,
    TimedBlock,
    served_in,
)
from shapebench.results.document import Block
from shapebench.workers.client import Worker, WorkerError
from shapebench.workers.drivers.closed_loop import TimeCalls
from shapebench.workers.drivers.driver import Driver, Turn
from shapebench.workers.messages import ComputeOverlapping, Load, Loaded, LoadRequests, ReadUsage
from shapebench.workers.pool import WorkerPool
from shapebench.workers.protocol import Request

CHECKED_LAUNCHES = 2
"""The second one shows a row that is right only in some processes."""
LAUNCHES_AT_SECOND_SHAPE = 3

Found = TypeVar("Found")
Following = Callable[[str, Request[Turn], Sequence[TimedBlock]], Request[Turn] | None]
"""What becomes of a row's next turn, after those that it has taken."""


@dataclass(frozen=True)
class LaunchOutcome:
    driver: Driver
    samples: Mapping[str, LaunchSamples]
    problems: Mapping[str, Problem]
    other_load: float


def run_launch(
    group: GroupSamples,
    ids: Sequence[str],
    requests: Path,
    number: int,
    part: int,
    timing: TimingConfig,
    pool: WorkerPool,
) -> LaunchOutcome:
    rows = {key: group.rows[key] for key in ids if group.rows[key].problem is None}
    specs = {key: row.row.spec for key, row in rows.items()}
    turns = Turns(pool, random.Random(f"{timing.seed} {number} {part}"))
    try:
        # The first launch's load times are the ones reported, so there each row loads alone. So
        # does one that may time kernels on an accelerator as it loads.
        alone = not number or any(row.is_accelerated for row in rows.values())
        loaded = turns.load(
            rows, requests, group.workload.feed_back, 1 if alone else pool.host.cores()
        )
        warm = turns.call("warm-up", group.driver.warm_up(timing.warm_up_s))
        call_s = {key: each.call_ns / 1e9 for key, each in warm.items()}
        driver = group.driver.fitted(max(call_s.values()), number) if call_s else group.driver
        other_load = pool.host.watch_load([worker.process for worker in turns.workers.values()])
        first_pass = turns.rounds("timing", dict.fromkeys(call_s, driver.settling_turns()))
        trial = turns.rounds("timing", dict.fromkeys(call_s, driver.trial_turns()))
        blocks = turns.rounds(
            "timing",
            {key: driver.turns(seconds) for key, seconds in call_s.items()},
            lambda key, turn, taken: driver.following(turn, rows[key].served + served_in(taken)),
        )
        busy_cores, usage = other_load(), turns.call("timing", ReadUsage())

        # After the timing, so that a check uses up no shape's first sight.
        checked = specs if number < CHECKED_LAUNCHES else {}
        checks = turns.check("check", {key: spec.checker for key, spec in checked.items()})
        # On the session that has so far seen one shape, so that specializing on it shows.
        seconds = {key: c for key, spec in specs.items() if (c := spec.second_checker)}
        place = len(group.workload.requests)
        among = seconds if number < LAUNCHES_AT_SECOND_SHAPE else ()
        other = turns.call("second shape", TimeCalls(place, (place,), timing.block_s), among)
        second_checks = turns.check("second shape", {} if number else seconds)
    finally:
        turns.stop()
    samples = {
        key: LaunchSamples(
            number,
            part,
            driver,
            loaded[key],
            warm[key],
            [*first_pass[key], *(b for b in blocks[key] if b.figures.round in driver.openings)],
            [block for block in blocks[key] if block.figures.round not in driver.openings],
            usage[key],
            checks.get(key),
            float(np.median(other[key].calls.times_ns)) if key in other else None,
            second_checks.get(key),
        )
        for key in turns.workers
    }
    for key in (key for key in samples if trial[key]):
        times = ([block.times_ns for block in each[key]] for each in (first_pass, trial))
        driver = driver.after_trial(*times)
    return LaunchOutcome(driver, samples, turns.problems, busy_cores)


class Turns:
    """The workers of one launch. A row that fails leaves it, with its problem."""

    def __init__(self, pool: WorkerPool, order: random.Random) -> None:
        self._pool, self._order = pool, order
        self.workers: dict[str, Worker] = {}
        self.problems: dict[str, Problem] = {}
        self._concurrency: dict[str, int] = {}
        self._threads = 1

    def load(
        self,
        rows: Mapping[str, RowSamples],
        requests: Path,
        feed_back: Mapping[str, str],
        at_once: int,
    ) -> dict[str, Loaded]:
        host, folders = self._pool.host, {}
        for key, row in rows.items():
            resources = row.row.require_artifact().manifest.resources
            threads, self._concurrency[key] = resources.threads, resources.concurrency
            self._threads = max(self._threads, threads)
            self.workers[key] = self._pool.start(row.row.spec.backend.spec, threads)
            self.workers[key].send(LoadRequests(requests))
        for key, row in rows.items():
            folders[key] = host.put(row.row.require_artifact().folder)
            host.cache_pages(folders[key], afresh=not row.launches)
        self._each("start", lambda _, worker: worker.wait())
        loads = {key: Load(folder, dict(feed_back)) for key, folder in folders.items()}
        return self._each("load", lambda key, worker: worker.call(loads[key]), at_once=at_once)

    def call(
        self, stage: str, request: Request[Found], among: Collection[str] | None = None
    ) -> dict[str, Found]:
        return self._each(stage, lambda _, worker: worker.call(request), among)

    def rounds(
        self,
        stage: str,
        turns: Mapping[str, Sequence[Request[Turn]]],
        following: Following = lambda key, turn, taken: turn,
    ) -> dict[str, list[TimedBlock]]:
        blocks: dict[str, list[TimedBlock]] = {key: [] for key in turns}

        def take(key: str, worker: Worker) -> None:
            number = len(blocks[key])
            if turn := following(key, turns[key][number], blocks[key]):
                blocks[key].append(_block(number, worker.call(turn)))

        for number in range(max(map(len, turns.values()), default=0)):
            self._each(stage, take, [key for key in turns if number < len(turns[key])])
        return blocks

    def check(self, stage: str, checkers: Mapping[str, OutputChecker]) -> dict[str, CheckResult]:
        judging = threading.Lock()  # Rows share the workers that look into a difference.

        def check(key: str, worker: Worker) -> CheckResult:
            sets = checkers[key].reference.inputs

            def checker(outputs: Sequence[Arrays]) -> CheckResult:
                with judging:
                    return checkers[key](outputs)

            alone = checker(self._pool.compute(worker, sets))
            if self._concurrency[key] == 1 or alone.status == "mismatch":
                return alone
            together = checker(self._pool.compute(worker, sets, ComputeOverlapping))
            return overall([alone], {f"--concurrency {self._concurrency[key]}": together})

        # Nothing is timed here, so rows share the cores that their threads leave.
        return self._each(stage, check, checkers, self._pool.host.cores() // self._threads)

    def stop(self) -> None:
        self._pool.map(self._pool.stop, list(self.workers.values()), len(self.workers))

    def _each(
        self,
        stage: str,
        step: Callable[[str, Worker], Found],
        among: Collection[str] | None = None,
        at_once: int = 1,
    ) -> dict[str, Found]:
        """Give each row a turn, in a new order."""
        found: dict[str, Found] = {}

        def turn(key: str) -> None:
            worker = self.workers[key]
            worker.process.resume()
            try:
                found[key] = step(key, worker)
                worker.process.suspend()
            except WorkerError as error:
                if self._pool.closed:  # By an interrupt, which is not the row's fault.
                    raise
                self.problems[key] = Problem.of(error, stage)
                self._pool.stop(self.workers.pop(key))

        keys = [key for key in self.workers if among is None or key in among]
        self._order.shuffle(keys)
        if at_once > 1:
            self._pool.map(turn, keys, at_once)
        else:
            for key in keys:
                turn(key)
        return found


def _block(number: int, turn: Turn) -> TimedBlock:
    times = np.array(turn.calls.times_ns, np.int64)
    figures = Block(
        round=number,
        count=len(times),
        total_ns=int(times.sum()),
        median_ns=float(np.median(times)),
        wall_ns=turn.calls.wall_ns,
        cpu_ns=turn.calls.cpu_ns,
        peak_mb=round(turn.peak_bytes / MB, 2),
    )
    return TimedBlock(figures, times, turn.calls.device_ms, turn.served)
