"""Which figure rows are compared by. Each load names one of these, and no other code chooses."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from shapebench.arrays import Array

if TYPE_CHECKING:
    from shapebench.results.document import Block, Launch

MetricName = Literal["median", "mean", "throughput", "mix_throughput", "paced_mean"]


@dataclass(frozen=True)
class Metric:
    latency: Literal["median", "mean"]
    """The statistic that stands for a row's calls."""
    by_round: bool
    """Every block is the same work, so one that was disturbed can be outvoted."""
    wall_time: bool = False
    """Requests overlap, so what counts is how many are done in a given time."""
    paced: bool = False
    """Requests arrive by themselves, and their times include waiting."""

    def of_launch(self, blocks: Sequence[Block], calls_ms: Array) -> float:
        if self.wall_time:
            return sum(block.wall_ns for block in blocks) / 1e6 / len(calls_ms)
        return float(np.median(calls_ms) if self.latency == "median" else calls_ms.mean())

    def requests_per_s(self, blocks: Sequence[Block]) -> float:
        overlap = self.wall_time or self.paced
        spent = sum(block.wall_ns if overlap else block.total_ns for block in blocks)
        return 1e9 * sum(block.count for block in blocks) / spent

    def log_ratio(self, ours: Launch, theirs: Launch) -> float:
        """Of two rows that took turns in one launch."""

        def time(block: Block) -> float:
            return block.wall_ns / block.count if self.wall_time else block.median_ns

        if not self.by_round:
            return math.log(ours.time_ms / theirs.time_ms)
        rounds = zip(ours.blocks, theirs.blocks, strict=False)
        return statistics.median(math.log(time(a) / time(b)) for a, b in rounds)


METRICS: dict[MetricName, Metric] = {
    "median": Metric("median", by_round=True),
    "mean": Metric("mean", by_round=False),
    "throughput": Metric("median", by_round=True, wall_time=True),
    "mix_throughput": Metric("mean", by_round=False, wall_time=True),
    "paced_mean": Metric("mean", by_round=False, paced=True),
}


def closed_loop_metric(is_mix: bool, concurrency: int) -> MetricName:
    if concurrency > 1:
        return "mix_throughput" if is_mix else "throughput"
    return "mean" if is_mix else "median"
