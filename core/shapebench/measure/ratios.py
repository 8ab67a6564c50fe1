"""Ratios between rows, and the verdicts that a set of them supports together."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from shapebench.measure.statistics import Estimate, holm_levels
from shapebench.results.document import Block, Comparison, Launch, Purpose, Row


@dataclass(frozen=True)
class PendingComparison:
    """A comparison that a command is going to state."""

    row: Row
    baseline: Row
    purpose: Purpose
    estimate: Estimate


@dataclass(frozen=True)
class Pairing:
    """How rows of one run are set against one another."""

    is_mix: bool
    concurrent: bool
    anchor: Row | None = None
    """The row that is in every group, if the rows did not all fit in memory together."""

    def claim(self, row: Row, baseline: Row, purpose: Purpose) -> PendingComparison | None:
        ratios = self.log_ratios(row, baseline)
        return PendingComparison(row, baseline, purpose, Estimate.of(ratios)) if ratios else None

    def log_ratios(self, row: Row, baseline: Row) -> list[float]:
        """One for each launch."""
        ratios = self._direct(row, baseline)
        if self.anchor is not None:
            ours, theirs = self._direct(row, self.anchor), self._direct(baseline, self.anchor)
            ratios = {n: ours[n] - theirs[n] for n in ours if n in theirs} | ratios
        return list(ratios.values())

    def _direct(self, row: Row, baseline: Row) -> dict[int, float]:
        theirs = {(launch.number, launch.group): launch for launch in baseline.launches}
        return {
            ours.number: self._in_launch(ours, theirs[ours.number, ours.group])
            for ours in row.launches
            if (ours.number, ours.group) in theirs
        }

    def _in_launch(self, ours: Launch, theirs: Launch) -> float:
        def time(block: Block) -> float:
            return block.wall_ns / block.count if self.concurrent else block.median_ns

        if self.is_mix:
            return math.log(ours.time_ms / theirs.time_ms)
        rounds = zip(ours.blocks, theirs.blocks, strict=False)
        return statistics.median(math.log(time(a) / time(b)) for a, b in rounds)


def across_runs(new: Row, old: Row, drift: float) -> PendingComparison:
    """Launches of different runs are not paired, and share less than their spread shows."""
    ours, theirs = (
        Estimate.of([math.log(launch.time_ms) for launch in row.launches]) for row in (new, old)
    )
    return PendingComparison(new, old, "gate", ours.minus(theirs, drift_margin=math.log1p(drift)))


def apply_holm(claims: Sequence[PendingComparison]) -> list[Comparison]:
    """Two rows that are compared for several purposes count as one comparison."""
    pairs = {frozenset([claim.row.id, claim.baseline.id]): claim.estimate for claim in claims}
    levels = dict(zip(pairs, holm_levels(list(pairs.values())), strict=True))
    return [_decided(c, levels[frozenset([c.row.id, c.baseline.id])]) for c in claims]


def _decided(claim: PendingComparison, alpha: float) -> Comparison:
    estimate = claim.estimate
    half, verdict = estimate.half_width(alpha), estimate.verdict(alpha)
    low, high = (math.exp(estimate.mean + side * half) if half < 50 else None for side in (-1, 1))
    return Comparison(
        row=claim.row.id,
        baseline=claim.baseline.id,
        purpose=claim.purpose,
        ratio=math.exp(estimate.mean),
        low=low,
        high=high,
        verdict=verdict,
        confidence=1 - alpha,
        detectable=estimate.detectable(alpha),
        launches_needed=estimate.launches_needed(alpha) if verdict == "inconclusive" else None,
    )
