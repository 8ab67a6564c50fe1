"""`shapebench run`: build a model on each backend, check it, time it, and say which to use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from shapebench.analysis.assemble import assemble, preparation_findings
from shapebench.analysis.build_command import with_build_commands
from shapebench.analysis.verdicts import analyse, barred
from shapebench.commands.auto_precision import interrupted, search_beside
from shapebench.commands.each_host import on_each_host
from shapebench.commands.examine import Examined, examine
from shapebench.config.arrivals import Arrivals
from shapebench.config.config import DEFAULT_TIMEOUT_S, parse_backends, parse_reference
from shapebench.config.gate import GateConfig
from shapebench.config.hosts import parse_hosts
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import (
    File,
    GateKeywords,
    InputKeywords,
    QualityKeywords,
    Texts,
    refuse_unknown,
)
from shapebench.config.measuring import MeasuringConfig, with_untouched
from shapebench.config.models import ModelsConfig, Variants
from shapebench.config.quality import AutoPrecision, QualityThresholds
from shapebench.config.state import FeedBack, parse_feed_back
from shapebench.config.threads import Counts, ThreadSweep
from shapebench.config.timing import Goal, TimingConfig, TuningConfig, fixing_flag
from shapebench.errors import Error
from shapebench.experiment.baseline import AgainstOld, compare_outputs
from shapebench.experiment.batches import with_batches
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload, prepare_cases, sweep_threads
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.golden import GoldenSet
from shapebench.experiment.overflow import half_overflows
from shapebench.experiment.precision import convert_all
from shapebench.experiment.rows import build_rows, plan_rows
from shapebench.experiment.streams import as_streams, with_streams
from shapebench.findings.arrivals import StaticLeftOut
from shapebench.findings.finding import Finding
from shapebench.measure.engine import measure_until_interrupted
from shapebench.measure.samples import GroupSamples, group_rows
from shapebench.progress import Progress, silent
from shapebench.results.document import Result
from shapebench.search.precision.choice import with_choice
from shapebench.search.precision.search import check_searchable
from shapebench.search.tuning import tune as tune_rows


class RunKeywords(InputKeywords, GateKeywords, QualityKeywords, total=False):
    pass


@dataclass(frozen=True, kw_only=True)
class RunConfig(MeasuringConfig):
    dynamic: bool
    quick: bool
    tuning: TuningConfig | None
    profile: bool
    golden: GoldenSet
    feed_back: FeedBack
    auto: AutoPrecision | None


def run(
    model: File,
    *,
    backend: Texts = None,
    on: Texts = None,
    baseline: File | None = None,
    precision: Texts = None,
    variant: Variants = None,
    original: bool = True,
    dynamic: bool = True,
    quick: bool = False,
    launches: int | None = None,
    time: str | float | None = None,
    requests: int | None = None,
    feed_back: Texts | Mapping[str, str] = None,
    warm_up: float = TimingConfig.warm_up_s,
    threads: Counts = None,
    concurrency: Counts = 1,
    rate: str | float | None = None,
    max_batch: int = 1,
    batch_wait: str | float = 0,
    tune: Goal | None = None,
    tune_time: float = 60,
    profile: bool = False,
    reference: str | None = None,
    tolerance: float | None = None,
    save_inputs: File | None = None,
    save_outputs: File | None = None,
    save_model: File | None = None,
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
    sweep = ThreadSweep.parse(threads, concurrency)
    gate, wires = GateConfig.parse(options), parse_feed_back(feed_back)
    models = ModelsConfig.parse(model, precision, variant, baseline, label, can_search=True)
    quality, hosts = QualityThresholds.parse(options), parse_hosts(on)
    if auto := AutoPrecision.parse(models.auto, quality, inputs, time, save_model):
        time = None  # It bounds the search.
        if other := "--feed-back" if wires else "--rate" * (rate is not None):
            remedy = "Search first, with --save-model FILE, and then run that file."
            raise Error(f"--precision auto and {other} do not go together", remedy)
        if auto.save and len(hosts) > 1:
            raise Error("--save-model keeps one host's choice", "Give one --on.")
    timing = TimingConfig.parse(launches, requests, inputs.seed, quick, warm_up)
    timing = timing.or_until_settled(fixing_flag(launches, quick), time, gate, baseline is not None)
    if max_batch > 1 and not dynamic:
        raise Error("only dynamic builds take joined batches", "Leave out --no-dynamic.")
    if (arrivals := Arrivals.parse(rate, max_batch, batch_wait)) and wires:
        raise Error("--feed-back runs one stream, step after step", "Leave out --rate.")
    config = RunConfig(
        command=(
            "profile" if profile else "run",
            *(w for pair in wires for w in ("--feed-back", "=".join(pair))),
        ),
        models=models,
        inputs=replace(inputs, in_order=bool(feed_back), max_batch=max_batch),
        backends=with_untouched(backends, original),
        named=backends if backend else (),
        threads=max(sweep.threads, default=None),
        concurrency=max(sweep.concurrency),
        sweep=sweep,
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        dynamic=dynamic,
        quick=quick,
        timing=timing.under(arrivals, gate),
        tuning=TuningConfig.parse(tune, tune_time),
        profile=profile,
        golden=GoldenSet.parse(save_inputs, save_outputs),
        feed_back=wires,
        gate=gate,
        quality=quality,
        auto=auto,
    )
    return on_each_host(_run_on_host, config, hosts, progress)


def _run_on_host(config: RunConfig, progress: Progress) -> Result:
    with open_context(config, progress) as context, Builder(context, to_time=True) as builder:
        if config.tuning or config.profile:
            context.require_times("--tune" if config.tuning else "a profile")
        if config.timing.arrivals:
            context.require_times("--rate")
        return _run(config, context, builder)


def _prepare(
    config: RunConfig, context: RunContext, builder: Builder
) -> tuple[Sequence[ModelWorkload], AgainstOld, list[Finding]]:
    """Each model under each load, and what is known of them before any row is built."""
    config.golden.check(context)
    if config.auto and config.auto.save:
        for model in context.models:
            model.spare(config.auto.save)
    # A quick sweep keeps its dynamic builds, as one of them serves all its shapes.
    dynamic = config.dynamic and not (config.quick and len(context.plan.traffic) == 1)
    joins, arrivals = config.inputs.max_batch > 1, config.timing.arrivals

    cases = prepare_cases(context, builder, static=not joins, dynamic=dynamic or joins)
    config.golden.save(cases)
    against_old = compare_outputs(cases, context)
    converted, of_converting = convert_all(cases, context, builder)
    cases = [*cases, *converted]
    findings = [*against_old.findings, *of_converting, *half_overflows(cases, context, builder)]
    if config.feed_back:
        cases = as_streams(cases, config.feed_back, context)
        against_old = with_streams(against_old, cases)
    if joins:
        cases, of_joining = with_batches(cases, context)
        could_be_static = any(case.workload.traffic.fixed is not None for case in cases)
        findings += of_joining + [StaticLeftOut()] * could_be_static
    splits = config.sweep.combinations(context.pool.host.fast_cores())
    cases = sweep_threads(cases, splits, arrivals.suffix if arrivals else "")
    if config.auto:
        check_searchable(cases, context)
    return cases, against_old, findings


def _run(config: RunConfig, context: RunContext, builder: Builder) -> Result:
    cases, against_old, prepared = _prepare(config, context, builder)
    timing = config.timing
    built = build_rows(plan_rows(cases, context.backends), builder)
    built, tuned = tune_rows(built, config.tuning, timing, context, builder)
    searched, judged = config.auto and search_beside(built, config.auto, context, builder), {}
    if searched and not searched.complete:
        return interrupted(searched, context, builder)
    if searched and searched.winner and searched.quality:
        built, cases = [*built, searched.winner], [*cases, searched.winner.spec.case]
        judged = {searched.winner.id: searched.quality}

    def result(samples: Sequence[GroupSamples], found: Examined) -> Result:
        rows, complete, graphs = found.rows, found.complete, builder.graphs()
        analysis = analyse(config, context, against_old.outputs, built, rows, complete, tuned)
        if searched:
            final, over = config.auto if complete else None, barred([*rows.values()], config)
            analysis = with_choice(analysis, searched, rows, over, final, context)
        findings = [*preparation_findings(context, cases, graphs), *prepared, *found.findings]
        analysis = replace(analysis, findings=[*findings, *analysis.findings])
        made = assemble(context, timing, cases, graphs, samples, rows, analysis, complete)
        return with_build_commands(made, built, context)

    def interim(samples: Sequence[GroupSamples]) -> Result:
        return result(samples, examine(samples, False, *judged_by))

    judged_by = cases, config.quality, config.profile, context, builder, judged
    groups = group_rows(built, timing)
    try:
        samples, timed = measure_until_interrupted(
            groups, timing, context.pool, context.progress, interim
        )
    except KeyboardInterrupt:
        if not searched:
            raise
        return interrupted(searched, context, builder)
    return result(samples, examine(samples, timed, *judged_by))
