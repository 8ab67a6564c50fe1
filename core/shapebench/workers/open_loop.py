"""Serving requests as they fall due, whether or not the earlier ones are done.

No thread sends them. Each instance takes its next batch from the schedule, and waits if it is
early. A request's latency counts from when it was due, so no delay of any kind is left out.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from shapebench.backend import Session
from shapebench.workers.queueing import Queue
from shapebench.workers.timing import Calls, TimingLoop, collector_off

SPIN_NS = 300_000
"""A sleep may end this much too late."""
LONG_WAIT_NS, MANY = 10**9, 20


class Call(NamedTuple):
    arrivals: list[int]
    allowed: int
    """When it could have started."""
    start: int
    end: int


@dataclass(frozen=True)
class Backlog:
    """What a turn leaves to the next, so that the queue goes on as if there had been no pause."""

    free_ns: tuple[int, ...] = ()
    """When each instance was done, counted from the last arrival."""
    served: int = 0
    calls: int = 0
    busy_ns: int = 0
    longest_ns: int = 0
    overloaded: bool = False

    def load(self, rate: float, instances: int) -> float:
        """The work that arrives, over what the instances can do. One stall does not count."""
        busy_s = (self.busy_ns - self.longest_ns) / 1e9 * self.calls / max(1, self.calls - 1)
        return busy_s * rate / max(1, self.served) / instances


def serve_arrivals(
    loop: TimingLoop,
    call: Callable[[Session, list[int]], object],
    due: Sequence[int],
    queue: Queue,
    before: Backlog,
    rate: float | None,
) -> tuple[Calls, list[Call], Backlog]:
    """Given the `rate`, it stops at an overload: a long queue, and more work than time."""
    count, now = len(loop.sessions), time.perf_counter_ns
    free, made, lock = list(before.free_ns or [0] * count), list[Call](), threading.Lock()
    served, busy, longest, overloaded = before.served, before.busy_ns, before.longest_ns, False

    def backlog() -> Backlog:
        return Backlog((), served, before.calls + len(made), busy, longest, overloaded)

    def is_overload(wait_ns: int) -> bool:
        if rate is None or wait_ns < LONG_WAIT_NS or wait_ns / 1e9 * rate < MANY * count:
            return False
        return (so_far := backlog()).calls >= MANY // 2 and so_far.load(rate, count) >= 1

    def instance(place: int) -> None:
        nonlocal served, busy, longest, overloaded
        session = loop.sessions[place]
        wait_until(origin + free[place], count > 1)
        while not overloaded:
            with lock:
                if (taken := queue.take(free[place])) is None:
                    return
            allowed, arrivals = int(taken[0]), taken[1]
            start = wait_until(origin + allowed, count > 1) - origin
            call(session, arrivals)
            ended, free[place] = free[place], now() - origin
            with lock:
                made.append(Call(arrivals, allowed, start, free[place]))
                spent = free[place] - allowed
                served, busy, longest = served + len(arrivals), busy + spent, max(longest, spent)
                overloaded = overloaded or is_overload(ended - due[arrivals[0]])

    with collector_off():
        began, cpu = now(), time.process_time_ns()
        origin = began - min(free)  # The time for which all were still busy has passed already.
        loop.as_each_caller(instance)
        wall_ns, cpu_ns = now() - began, time.process_time_ns() - cpu
    ends = sorted((number, each.end) for each in made for number in each.arrivals)
    calls = Calls([end - due[n] for n, end in ends], wall_ns, cpu_ns, loop.sessions[0].device_ms())
    left = tuple(max(0, each - due[-1]) for each in free)
    return calls, made, replace(backlog(), free_ns=left)


def wait_until(deadline_ns: int, shares_interpreter: bool) -> int:
    while (left := deadline_ns - (now := time.perf_counter_ns())) > 0:
        if left > SPIN_NS or shares_interpreter:  # Spinning would hold up an instance that is done.
            time.sleep(max(0, left - SPIN_NS) / 1e9)
    return now
