"""Serving requests as they fall due, whether or not the earlier ones are done.

No thread sends them. Each instance takes its next batch from the schedule, and waits if it is
early. A request's latency counts from when it was due, so no delay of any kind is left out.
"""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shapebench.backend import Session
from shapebench.workers.queueing import Queue
from shapebench.workers.timing import Calls, TimingLoop, collector_off

SPIN_NS = 300_000
"""A sleep may end this much too late."""
SHORTEST_SLEEP_NS = 70_000
"""Even one of no length takes this long, as Linux lets timers run 50 µs late."""
LONG_WAIT_NS, MANY = 10**9, 20


class Call(NamedTuple):
    arrivals: list[int]
    allowed: int
    """When it could have started."""
    start: int
    end: int


class Work(NamedTuple):
    """Sums over calls, of their requests and their time, for a straight line through the two."""

    calls: int = 0
    requests: int = 0
    squares: int = 0
    ns: int = 0
    products: int = 0

    def plus(self, size: int, ns: int, sign: int = 1) -> "Work":
        own = 1, size, size * size, ns, size * ns
        return Work(*[total + sign * each for total, each in zip(self, own, strict=True)])

    @property
    def line(self) -> tuple[float, float] | None:
        """The time of a call, and of each request in it. None if all calls had one size."""
        calls, size, squares, ns, products = self
        if not (spread := calls * squares - size * size):
            return None
        slope = max(0, (calls * products - size * ns) / spread)
        return max(0, ns - slope * size) / calls, slope

    def full_ns(self, max_batch: int, others: tuple[float, float]) -> float:
        """Its time in full batches. With no line of its own, it gains as the `others` do."""
        fixed, slope = self.line or others
        as_it_was = fixed * self.calls / self.requests + slope
        return self.ns * min(1, (fixed / max_batch + slope) / as_it_was) if as_it_was else self.ns


@dataclass(frozen=True)
class Backlog:
    """What a turn leaves to the next, so that the queue goes on as if there had been no pause."""

    free_ns: tuple[int, ...] = ()
    """When each instance was done, counted from the last arrival."""
    taken: tuple[int, ...] = ()
    """The next turn's arrivals that have filled a batch of this one."""
    work: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """By key, as each kind of request has costs and batches of its own."""
    longest: tuple[str, int, int] = ("", 0, 0)
    """That call's key, size and time. It is no load, as it may have been a stall."""
    overloaded: bool = False

    @property
    def calls(self) -> int:
        return sum(Work(*sums).calls for sums in self.work.values())

    def after(self, calls: Iterable[tuple[str, int, int]]) -> "Backlog":
        """Each with its key, size and time."""
        work, longest = dict(self.work), self.longest
        for key, size, ns in calls:
            work[key] = Work(*work.get(key, ())).plus(size, ns)
            longest = (key, size, ns) if ns > longest[2] else longest
        return replace(self, work=work, longest=longest)

    def load(self, rate: float, instances: int, max_batch: int | None = None) -> float:
        """The work that arrives, over what the instances can do.

        Batches grow until they keep up, so only that with batches of `max_batch` shows an overload.
        """
        work, (key, size, ns) = {key: Work(*sums) for key, sums in self.work.items()}, self.longest
        if self.calls > 1:
            work[key] = work[key].plus(size, ns, -1)
        kinds = [each for each in work.values() if each.calls]
        lines = [line for each in kinds if (line := each.line)]
        usual = sum(fixed for fixed, _ in lines), sum(slope for _, slope in lines)
        spent_ns = sum(each.full_ns(max_batch, usual) if max_batch else each.ns for each in kinds)
        return spent_ns / sum(each.requests for each in kinds) / 1e9 * rate / instances


@dataclass(frozen=True)
class Schedule:
    due_ns: tuple[int, ...]
    keys: tuple[int, ...]
    max_batch: int
    batch_wait_ns: int = 0
    later: int = 0
    """So many of the arrivals are the next turn's."""
    rate: float | None = None
    """Given this, a turn stops at an overload: a long queue, and more work than time."""


def serve_arrivals(
    loop: TimingLoop,
    call: Callable[[Session, list[int]], object],
    schedule: Schedule,
    before: Backlog,
) -> tuple[Calls, list[Call], Backlog]:
    due, rate, most = schedule.due_ns, schedule.rate, schedule.max_batch
    queue = Queue(due, schedule.keys, most, schedule.batch_wait_ns, schedule.later, before.taken)
    count, now, own = len(loop.sessions), time.perf_counter_ns, len(due) - schedule.later
    free, made, lock = list(before.free_ns or [0] * count), list[Call](), threading.Lock()
    backlog, counted = before, 0

    def tally() -> Backlog:
        nonlocal backlog, counted
        new, keys = made[counted:], schedule.keys
        calls = ((str(keys[c.arrivals[0]]), len(c.arrivals), c.end - c.allowed) for c in new)
        backlog, counted = backlog.after(calls), len(made)
        return backlog

    def is_overload(wait_ns: int) -> bool:
        if rate is None or wait_ns < LONG_WAIT_NS or wait_ns / 1e9 * rate < MANY * count:
            return False
        return tally().calls >= MANY // 2 and backlog.load(rate, count, most) >= 1

    def instance(place: int) -> None:
        nonlocal backlog
        session = loop.sessions[place]
        wait_until(origin + free[place], count > 1)
        while not backlog.overloaded:
            with lock:
                if (taken := queue.take(free[place])) is None:
                    return
            allowed, arrivals = int(taken[0]), taken[1]
            start = wait_until(origin + allowed, count > 1) - origin
            call(session, arrivals)
            ended, free[place] = free[place], now() - origin
            with lock:
                made.append(Call(arrivals, allowed, start, free[place]))
                if is_overload(ended - due[arrivals[0]]):
                    backlog = replace(backlog, overloaded=True)

    with collector_off():
        began, cpu = now(), time.process_time_ns()
        origin = began - min(free)  # The time for which all were still busy has passed already.
        loop.as_each_caller(instance)
        wall_ns, cpu_ns = now() - began, time.process_time_ns() - cpu
    ends = sorted((number, each.end) for each in made for number in each.arrivals)
    calls = Calls([end - due[n] for n, end in ends], wall_ns, cpu_ns, loop.sessions[0].device_ms())
    left = tuple(max(0, each - due[own - 1]) for each in free)
    taken = tuple(number - own for number, _ in ends if number >= own)
    return calls, made, replace(tally(), free_ns=left, taken=taken)


def wait_until(deadline_ns: int, shares_interpreter: bool) -> int:
    # Spinning holds up another instance that is done, so with several it is kept short.
    spin_ns = SHORTEST_SLEEP_NS if shares_interpreter else SPIN_NS
    while (left := deadline_ns - (now := time.perf_counter_ns())) > 0:
        if left > spin_ns:
            time.sleep(max(0, left - SPIN_NS) / 1e9)
    return now
