"""Ratios between rows, and the verdicts that a set of them supports together."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shapebench.analysis.statistics import Estimate, holm_levels
from shapebench.metrics import METRICS
from shapebench.results.document import Comparison, Purpose, Row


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

    anchor: Row | None = None
    """The row that is in every part of a launch, if the rows did not all fit in memory together."""

    @staticmethod
    def among(rows: Iterable[Row]) -> "Pairing":
        """The rows are one workload's."""
        return Pairing(max(rows, key=lambda row: len(row.launches), default=None))

    def compare(self, row: Row, baseline: Row, purpose: Purpose) -> PendingComparison | None:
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
            ours.number: METRICS[row.metric].log_ratio(ours, theirs[ours.number, ours.group])
            for ours in row.launches
            if (ours.number, ours.group) in theirs
        }


def unpaired(new: Row, old: Row, drift: float) -> PendingComparison:
    """Launches of different runs are not paired, and share less than their spread shows."""
    ours, theirs = (
        Estimate.of([math.log(launch.time_ms) for launch in row.launches]) for row in (new, old)
    )
    return PendingComparison(new, old, "gate", ours.minus(theirs, drift_margin=math.log1p(drift)))


def apply_holm(pending: Sequence[PendingComparison]) -> list[Comparison]:
    """Two rows that are compared for several purposes count as one comparison."""
    pairs = {frozenset([each.row.id, each.baseline.id]): each.estimate for each in pending}
    levels = dict(zip(pairs, holm_levels(list(pairs.values())), strict=True))
    return [_decided(c, levels[frozenset([c.row.id, c.baseline.id])]) for c in pending]


def _decided(each: PendingComparison, alpha: float) -> Comparison:
    estimate = each.estimate
    half, verdict = estimate.half_width(alpha), estimate.verdict(alpha)
    low, high = (math.exp(estimate.mean + side * half) if half < 50 else None for side in (-1, 1))
    return Comparison(
        row=each.row.id,
        baseline=each.baseline.id,
        purpose=each.purpose,
        ratio=math.exp(estimate.mean),
        low=low,
        high=high,
        verdict=verdict,
        confidence=1 - alpha,
        detectable=estimate.detectable(alpha),
        launches_needed=estimate.launches_needed(alpha) if verdict == "inconclusive" else None,
    )
