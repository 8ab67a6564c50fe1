"""Intervals and verdicts on ratios of times. The launch is the unit, and logarithms the scale."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import mpmath

from shapebench.results.document import Verdict

ALPHA = 0.05
LEAST_DIFFERENCE = 0.02
SAME_WITHIN = 0.05
POWER = 0.9
MOST_LAUNCHES = 200
NORMAL_STEPS = sorted((statistics.NormalDist().inv_cdf((n + 0.5) / 40) for n in range(40)), key=abs)
"""Equally likely draws from the standard normal, from its middle outwards."""


def p_value(t: float, df: float) -> float:
    """Student's, two-sided."""
    x = df / (df + t * t)
    # Plain floats are quicker, but overflow from about 280 degrees of freedom.
    context = mpmath.fp if df <= 200 else mpmath.mp
    return float(context.betainc(df / 2, 0.5, 0, x, regularized=True)) if x < 1 else 1.0


@functools.lru_cache(maxsize=4096)
def critical_t(alpha: float, df: float) -> float:
    low, high = 0.0, 2.0
    while p_value(high, df) > alpha:
        low, high = high, high * 2
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(middle, df) > alpha else (low, middle)
    return high


@dataclass(frozen=True)
class Estimate:
    """A log ratio."""

    mean: float
    standard_error: float
    df: float
    """0 if there was one launch, from which no interval follows."""
    drift_margin: float = 0.0
    """Added to each side of the interval, for drift that the launches cannot show."""
    runs: int = 1
    """How many runs' launches add up to `df`."""
    alpha_share: float = 1.0
    """How much of any level it may spend, if it is one of several looks at growing data."""
    borrowed_df: float = 0
    """What the spread of other rows adds to `df`."""

    @staticmethod
    def of(values: Sequence[float]) -> "Estimate":
        mean, df = statistics.fmean(values), len(values) - 1
        spread = math.dist(values, [mean] * len(values)) / max(1, df) ** 0.5
        return Estimate(mean, spread / len(values) ** 0.5, df)

    def minus(self, other: "Estimate", drift_margin: float = 0.0) -> "Estimate":
        """The difference of two independent estimates, by Welch."""
        error = math.hypot(self.standard_error, other.standard_error)
        df = min(self.df, other.df)
        if df and error:
            df = error**4 / sum(e.standard_error**4 / e.df for e in (self, other))
        return Estimate(self.mean - other.mean, error, df, drift_margin, runs=2)

    def moderated(self, typical_variance: float, weight: float) -> "Estimate":
        """With its spread raised towards that of others, which are worth `weight` launches.

        Few launches give wide intervals because they may agree by luck. This rules that out.
        """
        own, typical = self.standard_error**2, typical_variance / (self.df + 1)
        variance = max(own, (self.df * own + weight * typical) / (self.df + weight))
        return replace(self, standard_error=variance**0.5, borrowed_df=weight)

    def half_width(self, alpha: float = ALPHA) -> float:
        if not self.df:
            return math.inf
        t = critical_t(alpha * self.alpha_share, self.df + self.borrowed_df)
        return t * self.standard_error + self.drift_margin

    @functools.cached_property
    def p(self) -> float:
        beyond = abs(self.mean) - self.drift_margin
        if not self.df or beyond <= 0:
            return 1.0
        if not self.standard_error:
            return 0.0
        nominal = p_value(beyond / self.standard_error, self.df + self.borrowed_df)
        return min(1.0, nominal / self.alpha_share)

    def verdict(self, alpha: float = ALPHA, threshold: float | None = None) -> Verdict:
        """`threshold` is a gate's, here and below. A difference above it is never too small."""
        least = LEAST_DIFFERENCE if threshold is None else min(threshold, LEAST_DIFFERENCE)
        size, half = abs(self.mean), self.half_width(alpha)
        if size > half and size > math.log1p(least):
            return "slower" if self.mean > 0 else "faster"
        return "same" if size + half <= math.log1p(SAME_WITHIN) else "inconclusive"

    def is_settled(self, alpha: float = ALPHA, threshold: float | None = None) -> bool:
        """It has a verdict. In a gate: a slowdown above the threshold is shown, or ruled out."""
        if threshold is None:
            return self.verdict(alpha) != "inconclusive"
        half, most = self.half_width(alpha), math.log1p(threshold)
        return self.mean > max(half, most) or self.mean + half <= most

    def detectable(self, alpha: float = ALPHA, threshold: float | None = None) -> float | None:
        """The least slowdown that is found with `POWER`, as a share."""
        if not self.df:
            return None
        margin = critical_t(2 * (1 - POWER), self.df) * self.standard_error
        least = math.log1p(LEAST_DIFFERENCE if threshold is None else threshold)
        return math.expm1(min(max(self.half_width(alpha), least) + margin, 50))

    def launches_needed(self, alpha: float = ALPHA, threshold: float | None = None) -> int | None:
        """How many launches would settle it with `POWER`, in a new run of the same spread."""
        had = count = round(self.df / self.runs) + 1
        allowed = round((1 - POWER) * len(NORMAL_STEPS))
        while self.df and count < MOST_LAUNCHES:
            count = min(max(count + 1, round(count * 1.2)), MOST_LAUNCHES)
            error = self.standard_error * (had / count) ** 0.5
            # Its mean will differ from this one by the errors of both.
            apart, df = math.hypot(self.standard_error, error), (count - 1) * self.runs
            means = (self.mean + step * apart for step in NORMAL_STEPS)
            reruns = (replace(self, mean=mean, standard_error=error, df=df) for mean in means)
            unsettled = (each for each in reruns if not each.is_settled(alpha, threshold))
            if not any(itertools.islice(unsettled, allowed, None)):
                return count
        return None


def holm_levels(estimates: Sequence[Estimate]) -> list[float]:
    """A level for each, so that the chance of any false difference among them is `ALPHA`.

    The clearest is held to the strictest level. Once one fails, the rest stay at its level.
    """
    levels, left = [ALPHA] * len(estimates), len(estimates)
    for place in sorted(range(len(estimates)), key=lambda place: estimates[place].p):
        levels[place] = ALPHA / left
        if estimates[place].p < levels[place]:
            left -= 1
    return levels
