"""One launch: a fresh worker for each row, taking turns while the others are suspended."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from shapebench.check.checker import CheckResult, OutputChecker
from shapebench.deploy.manifest import notes_from
from shapebench.files import MB
from shapebench.hosts.machine import usable_cores
from shapebench.hosts.page_cache import cache_in_small_pages
from shapebench.measure.noise import LoadMeter
from shapebench.measure.rows import Entry, Heat, Method, Problem, Visit
from shapebench.results.document import Block
from shapebench.workers.client import Worker, WorkerError
from shapebench.workers.pool import WorkerPool

ROW_S = 1.5
"""A row whose calls are long gets as many blocks as fit in this time."""
REPLAY_S = 20.0
"""A mix is cut to what the slowest row could replay in this time, if all were the largest."""
FEWEST_REQUESTS = 20


class Launch:
    def __init__(
        self,
        pool: WorkerPool,
        method: Method,
        heat: Heat,
        entries: Sequence[Entry],
        requests: Path,
        number: int,
        group: int,
    ) -> None:
        self._crew, self._method, self._heat, self._requests = pool, method, heat, requests
        self._number = number
        self._random = random.Random(f"{method.seed} {number} {group}")
        self._workers: dict[Entry, Worker] = {}
        self._visits = {entry: Visit(number, group) for entry in entries if entry.runs}

    def run(self) -> None:
        """Add a visit to each row. If this is interrupted, none gets one."""
        try:
            self._load()
            self._each("warm-up", self._warm_up)
            meter = LoadMeter([worker.pid for worker in self._workers.values()])
            if self._heat.workload.replay is None:
                self._time_one_request()
            else:
                self._replay(self._heat.workload.replay)
            self._heat.other_load.append(meter.busy_cores())
            self._each("timing", self._read_memory)
            # After the timing, so that a check uses up no shape's first sight.
            if self._number in (0, self._method.launches - 1):
                self._each("check", self._check)
            self._each("second shape", self._try_second_shape, lambda e: e.second is not None)
        finally:
            for worker in self._workers.values():
                self._crew.stop(worker)
        for entry in self._workers:
            entry.visits.append(self._visits[entry])

    def _each(
        self,
        stage: str,
        step: Callable[[Entry, Worker], None],
        takes_part: Callable[[Entry], bool] = lambda _: True,
        at_once: int = 1,
    ) -> None:
        """Give each row a turn, in a new order. A row that fails leaves the run."""

        def turn(entry: Entry) -> None:
            worker = self._workers[entry]
            worker.resume()
            try:
                step(entry, worker)
                worker.suspend()
            except WorkerError as error:
                if self._crew.closed:  # By an interrupt, which is not the row's fault.
                    raise
                entry.problem = Problem.of(error, stage)
                self._crew.stop(self._workers.pop(entry))

        entries = [entry for entry in self._workers if takes_part(entry)]
        self._random.shuffle(entries)
        if at_once > 1:
            self._crew.map(turn, entries, at_once)
        else:
            for entry in entries:
                turn(entry)

    def _load(self) -> None:
        def load(entry: Entry, worker: Worker) -> None:
            assert entry.artifact is not None
            loaded, visit = worker.call("load", artifact=entry.artifact.folder), self._visits[entry]
            visit.load_s, visit.notes = loaded["load_s"], notes_from(loaded["notes"])

        for entry in self._visits:
            self._workers[entry] = self._crew.start(entry.runtime.choice, self._method.threads)
            self._workers[entry].send("hold", requests=self._requests)
        for entry in self._visits:
            assert entry.artifact is not None
            cache_in_small_pages(entry.artifact.folder, afresh=not entry.visits)
        self._each("start", lambda _, worker: worker.wait())
        # The first launch's load times are the ones reported, so there each row loads alone.
        self._each("load", load, at_once=usable_cores() if self._number else 1)

    def _warm_up(self, entry: Entry, worker: Worker) -> None:
        warmed = worker.call("warm_up", request=0, most_seconds=self._method.warm_up_s)
        self._visits[entry].warm_up = warmed

    def _call_s(self, entry: Entry) -> float:
        return float(self._visits[entry].warm_up["call_ns"]) / 1e9

    def _time_one_request(self) -> None:
        def has_time_left(entry: Entry) -> bool:
            call_s = self._call_s(entry)
            fit = int(ROW_S / call_s / 2)  # A block also has one call that is not timed.
            return len(self._visits[entry].blocks) < max(fit, 2 if call_s < ROW_S else 1)

        for number in range(self._method.blocks):
            self._round(number, 0, [0], self._method.block_s, has_time_left)

    def _replay(self, replay: Sequence[int]) -> None:
        if not self._workers:
            return
        if self._heat.replayed is None:
            affordable = int(REPLAY_S / max(map(self._call_s, self._workers)))
            limit = len(replay) if self._method.whole_replay else max(FEWEST_REQUESTS, affordable)
            self._heat.replayed = min(len(replay), limit)
        count = self._heat.replayed
        rounds = max(1, min(self._method.blocks, count // self._method.concurrency))
        previous = 0
        if self._heat.prewarmed:
            each_once = {"previous": 0, "requests": sorted(set(replay[:count])), "seconds": None}
            self._each("warm-up", lambda _, worker: worker.call("block", **each_once))
        for number, part in enumerate(np.array_split(replay[:count], rounds)):
            self._round(number, previous, part.tolist(), None)
            previous = int(part[-1])

    def _round(
        self,
        number: int,
        previous: int,
        requests: list[int],
        seconds: float | None,
        takes_part: Callable[[Entry], bool] = lambda _: True,
    ) -> None:
        def block(entry: Entry, worker: Worker) -> None:
            calls = worker.call("block", previous=previous, requests=requests, seconds=seconds)
            times, visit = np.array(calls["times_ns"], np.int64), self._visits[entry]
            visit.times_ns.append(times)
            visit.blocks.append(
                Block(
                    round=number,
                    count=len(times),
                    total_ns=int(times.sum()),
                    median_ns=float(np.median(times)),
                    wall_ns=calls["wall_ns"],
                    cpu_ns=calls["cpu_ns"],
                    peak_mb=round(calls["peak_bytes"] / MB, 2),
                )
            )
            if calls["device_ms"] is not None:
                visit.device_ms.append(calls["device_ms"])

        self._each("timing", block, takes_part)

    def _read_memory(self, entry: Entry, worker: Worker) -> None:
        self._visits[entry].memory = worker.call("memory")

    def _check(self, entry: Entry, worker: Worker) -> None:
        self._visits[entry].finding = self._judged(worker, entry.judge)

    def _try_second_shape(self, entry: Entry, worker: Worker) -> None:
        """On the session that has so far seen one shape, so that specializing on it shows."""
        assert entry.second is not None
        visit, place = self._visits[entry], len(self._heat.workload.requests)
        calls = worker.call("block", previous=place, requests=[place], seconds=self._method.block_s)
        visit.second_ns = float(np.median(calls["times_ns"]))
        if self._number == 0:
            visit.second_finding = self._judged(worker, entry.second.judge)

    def _judged(self, worker: Worker, judge: OutputChecker) -> CheckResult:
        return judge(self._crew.compute(worker, judge.reference.inputs))
