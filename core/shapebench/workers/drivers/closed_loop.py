"""The closed loop: each caller sends its next request as soon as it has its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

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

    previous: int
    requests: tuple[int, ...]
    seconds: float | None = None

    def serve(self, state: WorkerState) -> Turn:
        loop, held = state.running.loop, state.running.requests
        calls = loop.block(held[self.previous], [held[n] for n in self.requests], self.seconds)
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
    """A mix of requests, in one order for all rows."""

    order: Sequence[int]
    blocks: int
    concurrency: int = 1
    whole: bool = False
    """Replay every request, however slow the model."""
    prewarmed: bool = False
    """Each request is run once before the replay, as in a service that has settled."""

    @property
    def metric(self) -> MetricName:
        return closed_loop_metric(True, self.concurrency)

    @property
    def replayed(self) -> Sequence[int]:
        return self.order

    def fitted(self, slowest_call_s: float) -> Self:
        if self.whole:
            return self
        affordable = max(FEWEST_REQUESTS, int(REPLAY_S / slowest_call_s))
        return replace(self, order=self.order[:affordable])

    def untimed_turns(self) -> Sequence[TimeCalls]:
        return [TimeCalls(0, tuple(sorted(set(self.order))))] if self.prewarmed else []

    def turns(self, call_s: float) -> Sequence[TimeCalls]:
        count = max(1, min(self.blocks, len(self.order) // self.concurrency))
        parts = [tuple(part.tolist()) for part in np.array_split(self.order, count)]
        previous = [0, *(part[-1] for part in parts)]
        return [TimeCalls(*pair) for pair in zip(previous, parts, strict=False)]
