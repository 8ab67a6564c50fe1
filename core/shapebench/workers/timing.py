"""The callers of a worker's sessions, and the closed loop that times them."""

import gc
import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from shapebench.arrays import Arrays
from shapebench.backend import Session

FOREVER = 2**62
WARM_UP_WINDOW_S, STEPS_WARM_UP_S = 0.02, 0.3
STABLE = 0.97
"""Warm-up ends once a window of calls takes at least this share of the best one before it."""

Share = TypeVar("Share")


@dataclass(frozen=True)
class Calls:
    """One block of calls."""

    times_ns: list[int]
    wall_ns: int
    cpu_ns: int
    device_ms: float | None = None


def time_calls(
    run: Callable[[Arrays], object], requests: Iterable[Arrays], budget_ns: int = FOREVER
) -> list[int]:
    """Time each request, until they or the budget run out. At least one is timed."""
    now = time.perf_counter_ns
    times: list[int] = []
    deadline = now() + budget_ns
    for feeds in requests:
        start = now()
        run(feeds)
        end = now()
        times.append(end - start)
        if end >= deadline:
            break
    return times


@contextmanager
def collector_off() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class TimingLoop:
    """One caller for each session, each with a thread of its own if there are several."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self.sessions = sessions
        # The threads persist, since a runtime may keep a pool or a cache for each.
        self._threads = [ThreadPoolExecutor(1) for _ in sessions] if len(sessions) > 1 else []

    def as_each_caller(self, call: Callable[[int], Share]) -> list[Share]:
        """All at once, each given the place of its session."""
        futures = [thread.submit(call, place) for place, thread in enumerate(self._threads)]
        return [future.result() for future in futures] or [call(0)]

    def block(
        self, previous: Arrays | None, requests: Sequence[Arrays], seconds: float | None = None
    ) -> Calls:
        """Repeat `previous` untimed, then time the requests: once each, or over and over."""
        count = len(self.sessions)
        together = threading.Barrier(count)

        def call(place: int) -> tuple[list[int], int, int, int]:
            run = self.sessions[place].run
            try:
                if previous is not None:
                    run(previous)
            finally:
                together.wait()
            start, cpu = time.perf_counter_ns(), time.process_time_ns()
            if seconds is None:
                times = time_calls(run, requests[place::count])
            else:
                times = time_calls(run, itertools.cycle(requests), int(seconds * 1e9))
            return times, start, time.perf_counter_ns(), cpu

        with collector_off():
            shares = self.as_each_caller(call)
        times, starts, ends, cpus = zip(*shares, strict=True)
        in_order = [t for turn in itertools.zip_longest(*times) for t in turn if t is not None]
        cpu_ns = time.process_time_ns() - min(cpus)
        return Calls(in_order, max(ends) - min(starts), cpu_ns, self.sessions[0].device_ms())

    def warm_up(self, request: Arrays, most_seconds: float) -> tuple[float, int, bool]:
        """Call until the calls stop getting faster: their time, their count, and if they did."""
        deadline = time.perf_counter() + most_seconds
        best, calls = float("inf"), 0
        while True:
            times = self.block(None, [request], WARM_UP_WINDOW_S).times_ns
            median, calls = statistics.median(times), calls + len(times)
            if median >= STABLE * best:
                return median, calls, True
            if time.perf_counter() > deadline:
                # A call so slow that one uses up the cap gives no sign of being unsettled.
                return median, calls, best == float("inf")
            best = median

    def warm_up_steps(
        self, sequence: Sequence[Arrays], first_ns: int, most_seconds: float
    ) -> tuple[float, int, bool]:
        """The same for a sequence that has been started. Each step bears its share of that start.

        Steps differ from one another, so their times cannot show when it is warm.
        """
        first, *steps = sequence
        run, budget_ns = self.sessions[0].run, int(min(STEPS_WARM_UP_S, most_seconds) * 1e9)
        times, starts = time_calls(run, steps, budget_ns), 1
        while sum(times) + starts * first_ns < budget_ns:
            run(first)
            times, starts = times + time_calls(run, steps, budget_ns), starts + 1
        return statistics.median(times) + first_ns / len(steps), len(times) + starts - 1, True
