"""The stage of `run` and `build` that `--precision auto` adds."""

from collections.abc import Sequence
from dataclasses import replace

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.assemble import assemble
from shapebench.analysis.summary import summarize
from shapebench.config.quality import AutoPrecision
from shapebench.config.timing import TimingConfig
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import BuiltRow
from shapebench.findings.finding import Finding
from shapebench.findings.precision import LossyArtifact, MixChosen, NoMixChosen
from shapebench.measure.engine import measure
from shapebench.measure.samples import group_rows
from shapebench.results.document import Interrupted, Result, Row
from shapebench.results.precision import fp32_layers
from shapebench.results.wording import counted, quality_text
from shapebench.search.precision.choice import choose, keep
from shapebench.search.precision.search import Searched, search
from shapebench.search.precision.trials import TIMING


def search_beside(
    rows: Sequence[BuiltRow], auto: AutoPrecision, context: RunContext, builder: Builder
) -> Searched:
    own = (row for row in rows if row.runs and not row.spec.lossy)
    if (baseline := next(own, None)) is None:
        rows[0].require_artifact()
        raise Error("--precision auto needs a backend that runs here in fp32", "Name one with -b.")
    return search(baseline, auto, context, builder)


def interrupted(found: Searched, context: RunContext, builder: Builder) -> Result:
    """The frontier so far, beside the baseline as its last trial measured it."""
    assert found.last_trial is not None
    key, samples = next(iter(found.last_trial.rows.items()))
    group, case = replace(found.last_trial, rows={key: samples}), samples.row.spec.case
    rows = summarize(group, case.resources.threads)
    analysis = Analysis(precision_search=found.record)
    return assemble(context, TIMING, [case], builder.graphs(), [group], rows, analysis, False)


def best_mix(
    exact: BuiltRow, auto: AutoPrecision, context: RunContext, builder: Builder
) -> tuple[BuiltRow, list[Finding]]:
    """For `build`. Raises `NotBuilt` unless a mix keeps the standard and beats the `exact` row."""
    found, rows = search_beside([exact], auto, context, builder), dict[str, Row]()
    if not found.complete:
        raise Interrupted(interrupted(found, context, builder))
    if found.winner:
        timing = TimingConfig(launches=4, block_s=0.015, short=True)
        groups = group_rows([exact, found.winner], timing)
        try:
            (samples,) = measure(groups, timing, context.pool, context.progress)
        except KeyboardInterrupt:
            raise Interrupted(interrupted(found, context, builder)) from None
        rows = summarize(samples, context.resources.threads)
    choice = choose(found, rows)
    if not (found.winner and found.quality and choice.record.chosen):
        problem = Problem(
            "failed", NoMixChosen(choice.text).seen(), remedy="Leave out --precision."
        )
        raise NotBuilt(str(exact.spec.backend.spec), problem)
    loss = f"{quality_text(found.quality)}, on {counted(found.quality.samples, 'unseen sample')}"
    told = [MixChosen(choice.text, fp32_layers(choice.record)), LossyArtifact(loss)]
    return found.winner, [*told, *keep(found, choice, auto, context)]
