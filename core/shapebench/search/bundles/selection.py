"""Which clones go into the bundle."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapebench.analysis.ratios import Pairing, apply_holm
from shapebench.analysis.statistics import LEAST_DIFFERENCE
from shapebench.analysis.summary import summarize
from shapebench.config.bundle import BundleConfig
from shapebench.experiment.padding import Padder
from shapebench.findings.rows import CloneFailed
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import Comparison, Row
from shapebench.search.bundles.costs import BucketSpec, ShapeCost, buckets, hottest
from shapebench.search.bundles.evaluator import BundleEvaluator, Candidate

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
        refused = [each.noting(refusal=each.record.refusal or refusal) for each in self.candidates]
        return Selection(refused, self.estimated_gain)

    def faults(self, named: bool) -> list[CloneFailed]:
        """The bundle is sound without such clones, but the user must not miss them."""
        in_vain = named and not any(each.record.comparison for each in self.candidates)
        faulty = (each.record for each in self.candidates if in_vain or each.wrong)
        return [CloneFailed(clone.shape, clone.refusal or "") for clone in faulty]


@dataclass(frozen=True)
class Proof:
    selection: Selection
    samples: GroupSamples
    rows: Mapping[str, Row]
    comparison: Comparison
    """Of the bundle with the dynamic build alone."""


def select(
    evaluator: BundleEvaluator,
    costs: Sequence[ShapeCost],
    padder: Padder | None,
    config: BundleConfig,
) -> Selection:
    hot, most = hottest(costs), config.max_clones
    first = evaluator.candidates([BucketSpec(cost.point) for cost in hot[: min(PROBES, most)]])
    probes, _ = evaluator.measure_gains(first, PROBE_LAUNCHES)
    ratios = [each.record.comparison.ratio for each in probes if each.record.comparison]
    if not ratios:
        return Selection(probes).without_clones("it served no request")
    ratio = statistics.geometric_mean(ratios)
    estimate = (1 - ratio) * sum(c.exact_ms for c in hot[:most]) / sum(c.total_ms for c in hot)
    if min(ratios) > 1 - LEAST_DIFFERENCE:
        return Selection(probes, estimate).without_clones("no gain is in sight")

    specs = [BucketSpec(each.point) for each in hot if each.exact > MOSTLY][: most + SPARES]
    if padder:
        hoped = min(ratio, 1 - LEAST_DIFFERENCE)
        specs = buckets(costs, padder.padding, padder.at_length, hoped, most, padder.edges)
    if not specs:
        why = "padding costs what it gains" if padder else "too rare; --pad widens a clone"
        return Selection(probes, estimate).without_clones(why)
    measured, gain = evaluator.measure_gains(evaluator.candidates(specs))
    candidates: list[Candidate] = []
    for each in sorted(measured, key=lambda each: -each.record.saves):
        taken = Selection(candidates).taken
        refusal = each.record.refusal or _refusal(evaluator, each, taken, config)
        candidates.append(each.noting(refusal=refusal))
    if len(Selection(candidates).taken) < sum(c.record.comparison is not None for c in candidates):
        # Fewer clones leave more of the caches to each.
        candidates, gain = evaluator.measure_gains(candidates)
    chosen = Selection(candidates, estimate, gain)
    if chosen.taken and gain > 0:
        return chosen
    return chosen.without_clones("it slows the fallback as much")


def prove(selection: Selection, evaluator: BundleEvaluator) -> Proof:
    """A fresh replay, as the trial that chose the clones would flatter them."""
    run = evaluator.measure_bundle(selection.taken, "Replaying the bundle")
    rows = summarize(run.samples, evaluator.context.resources.threads)
    pending = Pairing().compare(rows[run.bundle], rows[run.alone], "baseline")
    assert pending is not None
    (comparison,) = apply_holm([pending])
    if selection.taken and comparison.verdict == "slower":
        return prove(selection.without_clones("the bundle was slower with its clones"), evaluator)
    return Proof(selection, run.samples, rows, comparison)


def _refusal(
    evaluator: BundleEvaluator, each: Candidate, taken: Sequence[Candidate], config: BundleConfig
) -> str | None:
    if (found := each.record.comparison) is None:
        return "it served no request"
    if found.verdict != "faster":
        return "its gain is not settled" if found.verdict == "inconclusive" else "no gain"
    if len(taken) == config.max_clones:
        return f"over --max-clones {config.max_clones}"
    if evaluator.contents([*taken, each]).size > config.max_bytes:
        return f"over {config.max_size_flag}"
    return None
