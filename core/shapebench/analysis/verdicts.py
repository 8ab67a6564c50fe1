"""All that a measuring command concludes from its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.baseline import against_baseline
from shapebench.analysis.evidence import unverified
from shapebench.analysis.failures import left_to_cpu, row_findings
from shapebench.analysis.limits import over_limits
from shapebench.analysis.quality import quality_failures
from shapebench.analysis.queues import queue_warnings
from shapebench.analysis.tuning import Tuned, recommend_tuned
from shapebench.check.checker import CheckResult
from shapebench.config.measuring import MeasuringConfig
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import BuiltRow
from shapebench.findings.precision import MissesStandard
from shapebench.results.document import Row


def analyse(
    config: MeasuringConfig,
    context: RunContext,
    against_old: Mapping[str, CheckResult],
    built: Sequence[BuiltRow],
    rows: Mapping[str, Row],
    complete: bool,
    tuned: Sequence[Tuned] = (),
) -> Analysis:
    specs, gate, measured = [row.spec for row in built], config.gate, list(rows.values())
    if config.models.baseline is None:
        analysis = recommend_tuned(rows, tuned, barred(measured, config))
        doubts = list(unverified(measured, gate, every_row=False))
    else:
        analysis, doubts = against_baseline(against_old, specs, rows, gate), []
    named = [backend for backend in context.backends if backend.spec in config.named]
    if config.inputs.max_batch > 1:  # One that takes no joined batches fails nothing.
        takers = [spec for spec in specs if rows[spec.id].status != "unsupported"]
        named = [backend for backend in named if any(spec.is_of(backend) for spec in takers)]
    of_rows = row_findings(specs, rows, analysis.changes, gate, named)
    unmet = list(quality_failures(measured, config.quality)) if complete else []
    if config.models.auto:
        unmet = [
            MissesStandard(each.seen(), subject=each.subject) for each in unmet if each.subject
        ]
    of_queues = queue_warnings(measured, [*gate.max_latency_ms] or ["p95", "p99"])
    findings = [*unmet, *analysis.findings, *of_rows, *of_queues, *doubts, *gate.warnings]
    return replace(analysis, findings=findings)


def barred(rows: Sequence[Row], config: MeasuringConfig) -> set[str]:
    """The ids of those that break one of the user's limits."""
    failures = [*quality_failures(rows, config.quality), *left_to_cpu(rows)]
    return {*over_limits(rows, config.gate), *(each.subject or "" for each in failures)}
