"""`shapebench run`: build a model on each backend, check it, time it, and say which to use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.assemble import assemble
from shapebench.analysis.baseline import against_baseline
from shapebench.analysis.build_command import with_build_commands
from shapebench.analysis.evidence import unverified
from shapebench.analysis.failures import row_findings
from shapebench.analysis.limits import over_limits
from shapebench.analysis.quality import quality_failures
from shapebench.analysis.tuning import Tuned, recommend_tuned
from shapebench.backends.reference import for_original
from shapebench.backends.registry import BackendSpec
from shapebench.check.checker import CheckResult
from shapebench.commands.examine import Examined, examine
from shapebench.config.config import DEFAULT_TIMEOUT_S, Config, parse_backends, parse_reference
from shapebench.config.gate import GateConfig
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import (
    File,
    GateKeywords,
    InputKeywords,
    QualityKeywords,
    Texts,
    refuse_unknown,
)
from shapebench.config.models import ModelsConfig, Variants
from shapebench.config.quality import QualityThresholds
from shapebench.config.threads import Counts, ThreadSweep
from shapebench.config.timing import Goal, TimingConfig, TuningConfig
from shapebench.errors import Error
from shapebench.experiment.baseline import compare_outputs
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import prepare_cases, sweep_threads
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.golden import GoldenSet
from shapebench.experiment.overflow import half_overflows
from shapebench.experiment.precision import convert_all
from shapebench.experiment.rows import BuiltRow, build_rows, plan_rows
from shapebench.measure.engine import measure_until_interrupted
from shapebench.measure.samples import GroupSamples, group_rows
from shapebench.progress import Progress, silent
from shapebench.results.document import Interrupted, Result, Row
from shapebench.search.tuning import tune as tune_rows


class RunKeywords(InputKeywords, GateKeywords, QualityKeywords, total=False):
    pass


@dataclass(frozen=True, kw_only=True)
class RunConfig(Config):
    named: tuple[BackendSpec, ...]
    """The backends that the user asked for, each of which must give a usable row."""
    sweep: ThreadSweep
    dynamic: bool
    quick: bool
    timing: TimingConfig
    tuning: TuningConfig | None
    profile: bool
    golden: GoldenSet
    gate: GateConfig
    quality: QualityThresholds


def run(
    model: File,
    *,
    backend: Texts = None,
    baseline: File | None = None,
    precision: Texts = None,
    variant: Variants = None,
    original: bool = True,
    dynamic: bool = True,
    quick: bool = False,
    launches: int | None = None,
    time: str | float | None = None,
    requests: int | None = None,
    warm_up: float = TimingConfig.warm_up_s,
    threads: Counts = None,
    concurrency: Counts = 1,
    tune: Goal | None = None,
    tune_time: float = 60,
    profile: bool = False,
    reference: str | None = None,
    tolerance: float | None = None,
    save_inputs: File | None = None,
    save_outputs: File | None = None,
    label: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[RunKeywords],
) -> Result:
    """Each keyword is the flag of the same name. The result's `failures` say if a check failed.

    Raises `Error` for bad input. On Ctrl-C, the `KeyboardInterrupt` has a `result` if any launch
    was completed.
    """
    refuse_unknown(options, run, RunKeywords)
    if tune and baseline is not None:
        raise Error("--tune and --baseline do not go together", "Tune first; gate with that -b.")
    inputs, backends = InputConfig.parse(options, requests), parse_backends(backend)
    untouched = filter(None, [for_original(backends) if original else None])
    sweep = ThreadSweep.parse(threads, concurrency)
    gate = GateConfig.parse(options)
    timing = TimingConfig.parse(launches, requests, inputs.seed, quick, warm_up)
    if launches is None and not quick:
        timing = timing.until_settled(time, gate, baseline is not None)
    elif time is not None:
        other = "--quick" if launches is None else "--launches"
        raise Error(f"--time and {other} both say how long to measure", "Give one of them.")
    config = RunConfig(
        command=("profile" if profile else "run",),
        models=ModelsConfig.parse(model, precision, variant, baseline, label),
        inputs=inputs,
        backends=tuple({str(spec): spec for spec in (*untouched, *backends)}.values()),
        named=backends if backend else (),
        threads=max(sweep.threads, default=None),
        concurrency=max(sweep.concurrency),
        sweep=sweep,
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        dynamic=dynamic,
        quick=quick,
        timing=timing,
        tuning=TuningConfig.parse(tune, tune_time),
        profile=profile,
        golden=GoldenSet.parse(save_inputs, save_outputs),
        gate=gate,
        quality=QualityThresholds.parse(options),
    )
    with open_context(config, progress) as context, Builder(context, to_time=True) as builder:
        result = _run(config, context, builder)
    if not result.complete:
        raise Interrupted(result)
    return result


def _run(config: RunConfig, context: RunContext, builder: Builder) -> Result:
    config.golden.check(context)
    # A quick sweep keeps its dynamic builds, as one of them serves all its shapes.
    dynamic = config.dynamic and not (config.quick and len(context.plan.traffic) == 1)
    backends, timing = context.backends, config.timing

    cases = prepare_cases(context, builder, static=True, dynamic=dynamic)
    config.golden.save(cases)
    against_old = compare_outputs(cases, context)
    converted, of_converting = convert_all(cases, context, builder)
    cases = [*cases, *converted]
    prepared = [*against_old.findings, *of_converting, *half_overflows(cases, context, builder)]
    cases = sweep_threads(cases, config.sweep.combinations(context.pool.host.fast_cores()))
    built = build_rows(plan_rows(cases, backends), builder)
    built, tuned = tune_rows(built, config.tuning, timing, context, builder)

    def result(samples: Sequence[GroupSamples], found: Examined) -> Result:
        analysis = _analyse(config, context, against_old.outputs, built, found.rows, tuned)
        unmet = quality_failures([*found.rows.values()], config.quality) if found.complete else ()
        findings = [*prepared, *found.findings, *unmet, *analysis.findings]
        analysis, graphs = replace(analysis, findings=findings), builder.graphs()
        rows, complete = found.rows, found.complete
        made = assemble(context, timing, cases, graphs, samples, rows, analysis, complete)
        return with_build_commands(made, built, context)

    def interim(samples: Sequence[GroupSamples]) -> Result:
        return result(samples, examine(samples, False, *judged_by))

    judged_by = cases, config.quality, config.profile, context, builder
    groups = group_rows(built, timing)
    samples, timed = measure_until_interrupted(
        groups, timing, context.pool, context.progress, interim
    )
    return result(samples, examine(samples, timed, *judged_by))


def _analyse(
    config: RunConfig,
    context: RunContext,
    against_old: Mapping[str, CheckResult],
    built: Sequence[BuiltRow],
    rows: Mapping[str, Row],
    tuned: Sequence[Tuned],
) -> Analysis:
    specs, gate, measured = [row.spec for row in built], config.gate, list(rows.values())
    if config.models.baseline is None:
        too_lossy = (each.subject or "" for each in quality_failures(measured, config.quality))
        analysis = recommend_tuned(rows, tuned, {*over_limits(measured, gate), *too_lossy})
        doubts = list(unverified(measured, gate, every_row=False))
    else:
        analysis, doubts = against_baseline(against_old, specs, rows, gate), []
    named = [backend for backend in context.backends if backend.spec in config.named]
    of_rows = row_findings(specs, rows, analysis.changes, gate, named)
    return replace(analysis, findings=[*analysis.findings, *of_rows, *doubts, *gate.warnings])
