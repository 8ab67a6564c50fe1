"""Which clones go into the bundle."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from shapebench.files import MB
from shapebench.measure.statistics import LEAST_DIFFERENCE
from shapebench.tasks.specializing.demand import BucketSpec, ShapeCost, buckets, hottest
from shapebench.tasks.specializing.padding import Padder
from shapebench.tasks.specializing.yard import Candidate, Yard

PROBES, PROBE_LAUNCHES = 2, 3
SPARES = 2
"""More shapes are tried than may be taken, as the hottest need not gain the most."""
MOSTLY = 0.5
"""A shape that a replay drew by luck would flatter its clone."""


@dataclass(frozen=True)
class Selection:
    candidates: Sequence[Candidate] = ()
    estimated_gain: float | None = None
    predicted_gain: float = 0.0

    @property
    def taken(self) -> list[Candidate]:
        return [each for each in self.candidates if not each.record.refusal]

    def without_clones(self, refusal: str) -> "Selection":
        for each in self.taken:
            each.record.refusal = refusal
        return Selection(self.candidates, self.estimated_gain)


def select(
    yard: Yard, demands: Sequence[ShapeCost], padder: Padder | None, most: int, most_bytes: float
) -> Selection:
    hot = hottest(demands)
    probes = yard.candidates([BucketSpec(demand.point) for demand in hot[: min(PROBES, most)]])
    yard.weigh(probes, PROBE_LAUNCHES)
    ratios = [each.record.comparison.ratio for each in probes if each.record.comparison]
    if not ratios:
        return Selection(probes).without_clones("it served no request")
    ratio = statistics.geometric_mean(ratios)
    estimate = (1 - ratio) * sum(d.exact_ms for d in hot[:most]) / sum(d.total_ms for d in hot)
    if min(ratios) > 1 - LEAST_DIFFERENCE:
        return Selection(probes, estimate).without_clones("no gain is in sight")

    wishes = [BucketSpec(each.point) for each in hot if each.exact > MOSTLY][: most + SPARES]
    if padder:
        hoped = min(ratio, 1 - LEAST_DIFFERENCE)
        wishes = buckets(demands, padder.padding, padder.at_length, hoped, most, padder.edges)
    if not wishes:
        why = "padding costs what it gains" if padder else "too rare; --pad widens a clone"
        return Selection(probes, estimate).without_clones(why)
    candidates = yard.candidates(wishes)
    gain = yard.weigh(candidates)
    candidates.sort(key=lambda each: -each.record.saves)
    taken: list[Candidate] = []
    for each in candidates:
        each.record.refusal = each.record.refusal or _refusal(yard, each, taken, most, most_bytes)
        taken += [] if each.record.refusal else [each]
    if len(taken) < sum(each.record.comparison is not None for each in candidates):
        gain = yard.weigh(taken)  # Fewer clones leave more of the caches to each.
    chosen = Selection(candidates, estimate, gain)
    return chosen if taken and gain > 0 else chosen.without_clones("it slows the fallback as much")


def _refusal(
    yard: Yard, each: Candidate, taken: Sequence[Candidate], most: int, most_bytes: float
) -> str | None:
    if (found := each.record.comparison) is None:
        return "it served no request"
    if found.verdict != "faster":
        return "its gain is not settled" if found.verdict == "inconclusive" else "no gain"
    if len(taken) == most:
        return f"over --max-clones {most}"
    if yard.contents([*taken, each]).size > most_bytes:
        return f"over --max-size {most_bytes / MB:.4g}MB"
    return None
