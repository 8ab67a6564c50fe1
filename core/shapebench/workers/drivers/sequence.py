"""Sequences of steps, each of which goes on from the state that the one before has left."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapebench.metrics import MetricName
from shapebench.workers.drivers.closed_loop import TimeCalls
from shapebench.workers.drivers.driver import Driver
from shapebench.workers.messages import WarmUp

MOST_TURNS = 8
"""For the steps of one sequence."""


@dataclass(frozen=True)
class Steps(Driver):
    """Each sequence's first request, such as a prompt, has a turn of its own."""

    lengths: Sequence[int]
    """Of the sequences, which follow one another in the requests."""
    blocks: int
    block_s: float
    figure: MetricName
    rehearsed: bool = False
    """All is run once before it is timed."""
    repeats: int = 1
    parts: int = 1

    @property
    def metric(self) -> MetricName:
        return self.figure

    def warm_up(self, most_seconds: float) -> WarmUp:
        return WarmUp(most_seconds, self.lengths[0] - 1)

    def fitted(self, slowest_call_s: float, number: int) -> Self:
        """Quick sequences are repeated, and slow ones cut into more turns."""
        if number:
            return self
        blocks = slowest_call_s * sum(self.lengths) / self.block_s
        parts = int(np.clip(blocks / len(self.lengths), 1, min(MOST_TURNS, min(self.lengths) - 1)))
        return replace(
            self, repeats=int(np.clip(self.blocks / blocks, 1, self.blocks)), parts=parts
        )

    def trial_turns(self) -> Sequence[TimeCalls]:
        return [TimeCalls(None, tuple(range(sum(self.lengths))))] * self.rehearsed

    def turns(self, call_s: float) -> Sequence[TimeCalls]:
        ends = itertools.accumulate(self.lengths, initial=0)
        cut = [
            part
            for start, end in itertools.pairwise(ends)
            for part in (np.array([start]), *np.array_split(range(start + 1, end), self.parts))
        ]
        return [TimeCalls(None, tuple(part.tolist())) for part in cut] * self.repeats

    @property
    def openings(self) -> Sequence[int]:
        return range(0, len(self.turns(0)), self.parts + 1)

    @property
    def timed(self) -> Sequence[int]:
        steps = (turn for n, turn in enumerate(self.turns(0)) if n not in self.openings)
        return [request for turn in steps for request in turn.requests]
