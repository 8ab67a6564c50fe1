"""Poisson arrivals at a fixed rate, on one queue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.backend import Session, Unsupported
from shapebench.metrics import MetricName
from shapebench.workers.batching import Batching
from shapebench.workers.drivers.closed_loop import TimeCalls
from shapebench.workers.drivers.driver import Driver, Served, Turn
from shapebench.workers.open_loop import Backlog, Schedule, serve_arrivals
from shapebench.workers.protocol import Request
from shapebench.workers.queueing import poisson_gaps
from shapebench.workers.state import WorkerState

TURN_S = 1.0
BATCHES_IN_A_TURN = 4
"""At least, as its last batch can fill up only from the next turn."""


@dataclass(frozen=True)
class Serve(Request[Turn]):
    """After one call that is not timed, serve these requests, each once it is due."""

    requests: tuple[int, ...]
    schedule: Schedule
    batching: Batching | None
    backlog: Backlog = field(default_factory=Backlog)

    def serve(self, state: WorkerState) -> Turn:
        loop, held = state.running.loop, state.running.requests
        feeds = [held[number] for number in self.requests]

        def call(session: Session, arrivals: list[int]) -> None:
            if len(arrivals) == 1 or not self.batching:
                session.run(feeds[arrivals[0]])
            else:
                _run_joined(session, self.batching.join([feeds[n] for n in arrivals]))

        loop.as_each_caller(lambda place: loop.sessions[place].run(feeds[0]))
        calls, made, left = serve_arrivals(loop, call, self.schedule, self.backlog)
        served = Served(
            batches=[[self.requests[n] for n in each.arrivals] for each in made],
            service_ns=[each.end - each.start for each in made],
            lag_ns=[each.start - each.allowed for each in made],
            latency_ns=calls.times_ns,
            backlog=left,
        )
        return Turn(calls, state.peak_bytes(), served)


def _run_joined(session: Session, feeds: Arrays) -> None:
    try:
        session.run(feeds)
    except Exception as error:
        raise Unsupported(f"it cannot take joined batches: {error}") from error


def all_at_once(
    requests: Sequence[int], size: int, times: int, keys: Sequence[int], batching: Batching | None
) -> Serve:
    """So many full batches of each request."""
    repeated = tuple(request for request in requests for _ in range(size * times))
    own_keys = tuple(keys[request] for request in repeated)
    return Serve(repeated, Schedule((0,) * len(repeated), own_keys, size), batching)


@dataclass(frozen=True, kw_only=True)
class Paced(Driver):
    """All rows get the same arrivals. A row's queue goes on from turn to turn, and from launch to
    launch, so it grows as long as in one unbroken run.
    """

    rate: float
    count: int
    """The arrivals of one launch."""
    seed: int
    order: Sequence[int] | None
    """Of a mix, which is repeated."""
    shapes: Sequence[int]
    """One request of each shape."""
    keys: Sequence[int]
    """For each request. Those with equal keys can be joined."""
    instances: int = 1
    batching: Batching | None = None
    max_batch: int = 1
    batch_wait_ms: float = 0
    most_late: Sequence[tuple[float, int]] = ()
    """Limits in ms, each with the requests that may be over it. With more, the row ends."""
    number: int = 0

    @property
    def metric(self) -> MetricName:
        return "paced_mean"

    @property
    def replayed(self) -> Sequence[int] | None:
        return self.order

    @property
    def timed(self) -> Sequence[int]:
        return self.order or ()

    @property
    def first_pass(self) -> Sequence[int]:
        return [request for request in self.shapes for _ in range(self.instances)]

    def fitted(self, slowest_call_s: float, number: int) -> Self:
        return replace(self, number=number)

    def settling_turns(self) -> Sequence[TimeCalls]:
        return [TimeCalls(None, tuple(self.first_pass))]

    def trial_turns(self) -> Sequence[Serve]:
        """A full batch of the largest request, for the memory; and for a build to refuse it."""
        full = all_at_once([0], self.max_batch, self.instances, self.keys, self.batching)
        return [full] * (self.max_batch > 1)

    def turns(self, call_s: float) -> Sequence[Serve]:
        start, count = self.number * self.count, self.count
        gaps_ns = poisson_gaps(self.seed, start, 2 * count) * 1e9 / self.rate
        requests = np.take(self.order or [0], np.arange(start, start + 2 * count), mode="wrap")
        each = max(self.rate * TURN_S, BATCHES_IN_A_TURN * self.max_batch * (self.max_batch > 1))
        parts = math.floor(np.clip(count / each, 1, count))
        later = (count // parts - 1) * (self.max_batch > 1)

        def turn(own: Array) -> Serve:
            places = slice(own[0], own[-1] + 1 + later)
            due_ns = tuple(np.cumsum(gaps_ns[places]).astype(np.int64).tolist())
            keys, wait_ns = np.take(self.keys, requests[places]), round(self.batch_wait_ms * 1e6)
            schedule = Schedule(
                due_ns, (*keys.tolist(),), self.max_batch, wait_ns, later, self.rate
            )
            return Serve(tuple(requests[places].tolist()), schedule, self.batching)

        return [*map(turn, np.array_split(np.arange(count), parts))]

    def following(self, turn: Request[Turn], earlier: Sequence[Served]) -> Request[Turn] | None:
        assert isinstance(turn, Serve)
        backlog = earlier[-1].backlog if earlier else Backlog()
        return None if self.has_ended(earlier) else replace(turn, backlog=backlog)

    def has_ended(self, earlier: Sequence[Served]) -> bool:
        return any(turn.backlog.overloaded for turn in earlier[-1:]) or any(
            sum(ns > limit_ms * 1e6 for turn in earlier for ns in turn.latency_ns) > most
            for limit_ms, most in self.most_late
        )
