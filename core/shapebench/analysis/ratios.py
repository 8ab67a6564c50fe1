"""Ratios between rows, and the verdicts that a set of them supports together."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.analysis.statistics import Estimate, holm_levels
from shapebench.measure.stopping import alpha_share
from shapebench.metrics import METRICS
from shapebench.results.document import Comparison, Purpose, Row

MOST_BORROWED = 4
"""Degrees of freedom. Few, as rows are not equally noisy."""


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
    rows: Sequence[Row] = ()

    @staticmethod
    def among(rows: Iterable[Row]) -> "Pairing":
        """The rows are one workload's."""
        rows = [row for row in rows if not row.overloaded]
        return Pairing(max(rows, key=lambda row: len(row.launches), default=None), rows)

    def compare(self, row: Row, baseline: Row, purpose: Purpose) -> PendingComparison | None:
        if row.overloaded or baseline.overloaded or not (ratios := self.log_ratios(row, baseline)):
            return None
        share = alpha_share(len(ratios), row, baseline)
        estimate = replace(Estimate.of(ratios), alpha_share=share)
        if row.stopped and (weight := min(MOST_BORROWED, (len(self._timed) - 2) * estimate.df)) > 0:
            estimate = estimate.moderated(self._typical_variance, weight)
        return PendingComparison(row, baseline, purpose, estimate)

    def log_ratios(self, row: Row, baseline: Row) -> list[float]:
        """One for each launch."""
        ratios = self._direct(row, baseline)
        if self.anchor is not None:
            ours, theirs = self._direct(row, self.anchor), self._direct(baseline, self.anchor)
            ratios = {n: ours[n] - theirs[n] for n in ours if n in theirs} | ratios
        return list(ratios.values())

    @functools.cached_property
    def _timed(self) -> list[Row]:
        return [row for row in self.rows if row.launches]

    @functools.cached_property
    def _typical_variance(self) -> float:
        """Of a launch's log ratio, over all pairs of rows."""
        pairs = [self.log_ratios(*pair) for pair in itertools.combinations(self._timed, 2)]
        return float(np.mean([np.var(ratios, ddof=1) for ratios in pairs if len(ratios) > 1]))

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


def apply_holm(
    pending: Sequence[PendingComparison],
    unstated: Sequence[PendingComparison] = (),
    threshold: float | None = None,
) -> list[Comparison]:
    """Two rows that are compared for several purposes count as one comparison.

    `unstated` are those that other data would have had us state. `threshold` is a gate's.
    """
    pairs = {_pair(each): each.estimate for each in (*unstated, *pending)}
    levels = dict(zip(pairs, holm_levels(list(pairs.values())), strict=True))
    return [_decided(each, levels[_pair(each)], threshold) for each in pending]


def _pair(each: PendingComparison) -> frozenset[tuple[str, str]]:
    return frozenset((row.id, row.host) for row in (each.row, each.baseline))


def _decided(each: PendingComparison, alpha: float, threshold: float | None) -> Comparison:
    estimate = each.estimate
    half, settled = estimate.half_width(alpha), estimate.is_settled(alpha, threshold)
    low, high = (math.exp(estimate.mean + side * half) if half < 50 else None for side in (-1, 1))
    return Comparison(
        row=each.row.id,
        baseline=each.baseline.id,
        purpose=each.purpose,
        ratio=math.exp(estimate.mean),
        low=low,
        high=high,
        verdict=estimate.verdict(alpha, threshold),
        confidence=1 - alpha * estimate.alpha_share,
        detectable=estimate.detectable(alpha, threshold),
        launches_needed=None if settled else estimate.launches_needed(alpha, threshold),
    )
