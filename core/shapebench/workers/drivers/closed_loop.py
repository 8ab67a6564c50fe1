"""The closed loop: each caller sends its next request as soon as it has its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapebench.arrays import Array
from shapebench.metrics import MetricName, closed_loop_metric
from shapebench.workers.drivers.driver import Driver, Turn
from shapebench.workers.protocol import Request
from shapebench.workers.state import WorkerState

ROW_S = 1.5
"""A row whose calls are long gets as many blocks as fit in this time."""
REPLAY_S = 20.0
"""A mix is cut to what the slowest row could replay in this time, if all were the largest."""
FEWEST_REQUESTS = 20


@dataclass(frozen=True)
class TimeCalls(Request[Turn]):
    """Repeat the `previous` request untimed, then time these: once each, or for some seconds."""

    previous: int | None
    requests: tuple[int, ...]
    seconds: float | None = None

    def serve(self, state: WorkerState) -> Turn:
        loop, held = state.running.loop, state.running.requests
        previous = None if self.previous is None else held[self.previous]
        calls = loop.block(previous, [held[n] for n in self.requests], self.seconds)
        return Turn(calls, state.peak_bytes())


@dataclass(frozen=True)
class Repeat(Driver):
    """One request, over and over."""

    blocks: int
    block_s: float
    concurrency: int = 1

    @property
    def metric(self) -> MetricName:
        return closed_loop_metric(False, self.concurrency)

    def turns(self, call_s: float) -> Sequence[TimeCalls]:
        fit = int(ROW_S / call_s / 2)  # A block also has one call that is not timed.
        count = min(self.blocks, max(fit, 2 if call_s < ROW_S else 1))
        return [TimeCalls(0, (0,), self.block_s)] * count


@dataclass(frozen=True)
class Replay(Driver):
    """A mix of requests, in one order for all rows, on sessions that have met each of them."""

    order: Sequence[int]
    blocks: int
    concurrency: int = 1
    whole: bool = False
    """Replay every request, however slow the model."""

    @property
    def metric(self) -> MetricName:
        return closed_loop_metric(True, self.concurrency)

    @property
    def replayed(self) -> Sequence[int]:
        return self.order

    @property
    def timed(self) -> Sequence[int]:
        return self.order

    @property
    def first_pass(self) -> Sequence[int]:
        """Each different request once for each caller, whose session may keep shapes of its own.

        Backwards, so that a runtime which keeps only its latest shapes starts the replay with
        those that come first. It then misses about as often as in a service, however short the
        replay is. Forwards, a short replay would miss every time.
        """
        distinct = reversed(dict.fromkeys(self.order))
        return [request for request in distinct for _ in range(self.concurrency)]

    def fitted(self, slowest_call_s: float, number: int) -> Self:
        if self.whole:
            return self
        affordable = max(FEWEST_REQUESTS, int(REPLAY_S / slowest_call_s))
        return replace(self, order=self.order[:affordable], whole=True)

    def settling_turns(self) -> Sequence[TimeCalls]:
        by_caller = np.reshape(self.first_pass, (-1, self.concurrency))
        return in_turns(np.array_split(by_caller, min(self.blocks, len(by_caller))), 0)

    def turns(self, call_s: float) -> Sequence[TimeCalls]:
        count = max(1, min(self.blocks, len(self.timed) // self.concurrency))
        return in_turns(np.array_split(self.timed, count), self.first_pass[-1])


def in_turns(parts: Sequence[Array], previous: int) -> list[TimeCalls]:
    turns = [tuple(part.ravel().tolist()) for part in parts]
    befores = [previous, *(turn[-1] for turn in turns)]
    return [TimeCalls(*pair) for pair in zip(befores, turns, strict=False)]
