"""What becomes of the search's winner, once it has been measured afresh beside the fp32 rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.quality import shortfalls
from shapebench.analysis.ranking import Ranking
from shapebench.analysis.ratios import Pairing, apply_holm
from shapebench.analysis.statistics import LEAST_DIFFERENCE
from shapebench.config.quality import AutoPrecision
from shapebench.experiment.context import RunContext
from shapebench.experiment.precision import needs_seven_bits
from shapebench.findings.finding import Finding
from shapebench.findings.gate import OverLatencyLimit, OverMemoryLimit
from shapebench.findings.precision import (
    EightBitWeights,
    ModelNotSaved,
    ModelSaved,
    NoMixChosen,
    QualityUnverified,
    SevenBitWeights,
)
from shapebench.graph.load import load
from shapebench.graph.save import save
from shapebench.results.document import Comparison, PrecisionSearch, Row
from shapebench.results.precision import fp32_layers
from shapebench.results.wording import label
from shapebench.search.precision.search import Searched


@dataclass(frozen=True)
class Choice:
    record: PrecisionSearch
    comparison: Comparison | None
    """With the best row that loses nothing."""
    text: str
    """Why it was chosen, or why not."""


def choose(found: Searched, rows: Mapping[str, Row], barred: Collection[str] = ()) -> Choice:
    record = found.record
    if found.winner is None:
        return Choice(record, None, _none_holds(record))
    own, ranked = rows[found.winner.id], Ranking(list(rows.values()), barred).ranked
    if not own.launches or own.status == "mismatch" or own.id in barred:
        return Choice(record, None, "the fastest mix that keeps your standard fails another check")
    taken = record.model_copy(update={"chosen": own.id})
    if not (pending := ranked and Pairing.among(rows.values()).compare(own, ranked[0], "tuning")):
        return Choice(taken, None, "it keeps your standard, and your limits")
    (against,), best = apply_holm([pending]), label(ranked[0])
    speed = f"{1 / against.ratio:.2f} times the speed of {best}"
    if against.verdict in ("slower", "same") or against.ratio > 1 - LEAST_DIFFERENCE:
        return Choice(record, against, f"the fastest mix that keeps your standard has {speed}")
    doubt = ", though that is not settled" * (against.verdict == "inconclusive")
    return Choice(taken, against, f"it keeps your standard at {speed}{doubt}")


def with_choice(
    analysis: Analysis,
    found: Searched,
    rows: Mapping[str, Row],
    barred: Collection[str],
    auto: AutoPrecision | None,
    context: RunContext,
) -> Analysis:
    """Only with `auto` is the choice final, and told and kept."""
    choice, (advice,), findings = (
        choose(found, rows, barred),
        analysis.recommendations,
        analysis.findings,
    )
    record = choice.record if auto else found.record
    if auto and record.chosen:
        details = [fp32_layers(record), *["--save-model FILE keeps this mix."] * (not auto.save)]
        details += [f"Without a loss, {advice.text[0].lower()}{advice.text[1:]}", *advice.details]
        text = f"Use {label(rows[record.chosen])}: {choice.text}."
        said = {"use": [record.chosen], "text": text, "details": details}
        advice = advice.model_copy(update=said | {"background": advice.details})
        # The other rows' limits are what the search was to get round.
        findings = [f for f in findings if not isinstance(f, OverLatencyLimit | OverMemoryLimit)]
    return replace(
        analysis,
        comparisons=[*analysis.comparisons, *filter(None, [choice.comparison])],
        recommendations=[advice],
        findings=[*findings, *(keep(found, choice, auto, context) if auto else ())],
        precision_search=record,
    )


def keep(
    found: Searched, choice: Choice, auto: AutoPrecision, context: RunContext
) -> list[Finding]:
    """Write the chosen model, if that was asked for."""
    if not (found.winner and choice.record.chosen):
        first = next((each.quality for each in choice.record.mixes if each.quality), None)
        missed = shortfalls(found.record.baseline, first, auto.standard) if first else ()
        # A standard that nothing can be held to fails, as it does without a search.
        unheld = [
            replace(each, subject=None) for each in missed if isinstance(each, QualityUnverified)
        ]
        return [
            NoMixChosen(choice.text),
            *unheld,
            *[ModelNotSaved(str(auto.save))] * bool(auto.save),
        ]
    findings: list[Finding] = [SevenBitWeights()] * needs_seven_bits(context)
    if auto.save:
        save(load(found.winner.spec.case.model.source.path), auto.save)
        findings += [*([] if findings else [EightBitWeights()]), ModelSaved(str(auto.save))]
    return findings


def _none_holds(record: PrecisionSearch) -> str:
    if record.samples_needed:
        needed = (
            f"about {record.samples_needed} to judge on, and there were {record.judged_samples}"
        )
        return f"to show --min-agreement takes {needed}. Give more samples with --inputs"
    if (first := next((each for each in record.mixes if each.quality), None)) is None:
        return "no backend runs a mix rightly"
    return f"even the most careful mix is not shown to hold: {'; '.join(first.shortfalls)}"
