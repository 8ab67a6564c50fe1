"""`shapebench generate`: time and check whole generations of a decoder, on each backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack, cast

from shapebench.analysis.assemble import assemble
from shapebench.analysis.generation import (
    best_to_keep,
    generated,
    generation_rows,
    with_first_tokens,
)
from shapebench.analysis.verdicts import analyse, barred
from shapebench.backends.reference import for_original, is_reference
from shapebench.check.checker import CheckResult
from shapebench.commands.each_host import on_each_host
from shapebench.config.config import DEFAULT_TIMEOUT_S, parse_backends, parse_reference
from shapebench.config.gate import GateConfig
from shapebench.config.generation import GenerationConfig
from shapebench.config.hosts import one_host, parse_hosts
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import (
    DecoderKeywords,
    File,
    GateKeywords,
    InputKeywords,
    Texts,
    one_of,
    refuse_unknown,
    words,
)
from shapebench.config.measuring import MeasuringConfig, with_untouched
from shapebench.config.models import ModelsConfig, Variants
from shapebench.config.quality import QualityThresholds
from shapebench.config.threads import Counts, ThreadSweep
from shapebench.config.timing import TimingConfig, fixing_flag
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import sweep_threads
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.generation.cases import DecoderWorkload, ladder_for, prepare_decoders
from shapebench.experiment.generation.decoders import converted, encoder_inputs, read_decoders
from shapebench.experiment.generation.keep import check_out, keep
from shapebench.experiment.generation.rows import build_rows, plan_rows
from shapebench.findings.finding import Finding
from shapebench.findings.generation import NothingKept
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.inputs.decoders.prompts import make_prompts
from shapebench.measure.engine import measure_until_interrupted
from shapebench.measure.samples import GroupSamples, group_rows
from shapebench.measure.stopping import FIRST_LOOK
from shapebench.progress import Progress, silent
from shapebench.results.document import Build, Result, Row
from shapebench.workers.bandwidth import MeasureBandwidth
from shapebench.workers.client import WorkerError

BUILDS: tuple[Build, ...] = ("original", "dynamic", "static")


class GenerateKeywords(DecoderKeywords, GateKeywords, total=False):
    pass


@dataclass(frozen=True, kw_only=True)
class GenerateConfig(MeasuringConfig):
    generation: GenerationConfig
    builds: tuple[Build, ...]
    out: Path | None


def generate(
    model: File,
    *,
    backend: Texts = None,
    on: Texts = None,
    prompt_tokens: Counts = None,
    prompt: Texts = None,
    prompts: File | None = None,
    new_tokens: int | None = None,
    build: Texts = None,
    cache_size: Counts = None,
    chunk: int | None = None,
    feed_back: Texts | Mapping[str, str] = None,
    out: File | None = None,
    baseline: File | None = None,
    precision: Texts = None,
    variant: Variants = None,
    min_agreement: float | None = None,
    quick: bool = False,
    launches: int | None = None,
    time: str | float | None = None,
    threads: Counts = None,
    reference: str | None = None,
    tolerance: float | None = None,
    label: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[GenerateKeywords],
) -> Result:
    """Each keyword is the flag of the same name. It returns and raises as `run` does."""
    refuse_unknown(options, generate, GenerateKeywords)
    inputs, backends = InputConfig.parse(cast(InputKeywords, options)), parse_backends(backend)
    named = [one_of(word.lower(), BUILDS, "--build") for word in words(build)]
    usual = [each for each in BUILDS if not (quick and each == "dynamic")]
    builds = tuple(each for each in BUILDS if each in (named or usual))
    models = ModelsConfig.parse(model, precision, variant, baseline, label)
    if others := [name for name in models.precisions if name != "int4"]:
        remedy = "Convert it yourself, and add it with --variant NAME=FOLDER."
        raise Error(f"`generate` converts to int4, and not to {others[0]}", remedy)
    every = with_untouched(backends, "original" in builds)
    if builds == ("original",):  # The one that builds nothing then stands for ONNX Runtime.
        every = tuple(b for b in every if not is_reference(b) or b == for_original(backends))
    gate, sweep = GateConfig.parse(options), ThreadSweep.parse(threads, 1)
    timing = TimingConfig.parse(launches, None, inputs.seed, quick)
    timing = timing.or_until_settled(fixing_flag(launches, quick), time, gate, baseline is not None)
    if timing.time_s:  # A launch is long here, and has many steps to go by.
        timing = replace(timing, launches=min(timing.launches, FIRST_LOOK))
    config = GenerateConfig(
        command=("generate",),
        models=models,
        inputs=inputs,
        backends=every,
        named=every if backend else (),
        threads=max(sweep.threads, default=None),
        sweep=sweep,
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        timing=timing,
        gate=gate,
        quality=QualityThresholds.parse({"min_agreement": min_agreement}),
        generation=GenerationConfig.parse(
            prompt_tokens, prompt, prompts, new_tokens, cache_size, chunk, feed_back
        ),
        builds=builds,
        out=None if out is None else Path(out).expanduser(),
    )
    if out is not None:
        one_host(on, "`generate -o`")
    return on_each_host(_generate_on_host, config, parse_hosts(on), progress)


def _generate_on_host(config: GenerateConfig, progress: Progress) -> Result:
    decoders = read_decoders(config, config.generation.feed_back, progress)
    if config.out:
        check_out(config.out, decoders)
    with (
        open_context(config, progress, [each.model for each in decoders]) as context,
        Builder(context) as builder,
    ):
        return _generate(config, decoders, context, builder)


def _generate(
    config: GenerateConfig, decoders: Sequence[Decoder], context: RunContext, builder: Builder
) -> Result:
    cases, prepared = _prepare(config, decoders, context, builder)
    against_old = _compare_outputs(cases)
    cases = sweep_threads(cases, config.sweep.combinations(context.pool.host.fast_cores()))
    built = build_rows(plan_rows(cases, context.backends), builder, context.pool)
    subjects = {case.id: case for case in cases if case.model.role == "subject"}
    threads = {name: case.resources.threads for name, case in subjects.items()}
    speeds = {count: _bandwidth(count, context) for count in set(threads.values())}
    twins = {row.id: row.spec.twin for row in built if row.spec.twin}

    def rows_of(samples: Sequence[GroupSamples]) -> dict[str, Row]:
        counts = ((group, threads[group.workload.traffic.id]) for group in samples)
        every = (generation_rows(group, count, speeds[count]) for group, count in counts)
        return {key: row for rows in every for key, row in rows.items()}

    def result(samples: Sequence[GroupSamples], complete: bool = False, *more: Finding) -> Result:
        rows = rows_of(samples)
        analysis = analyse(config, context, against_old, built, rows, complete)
        analysis = with_first_tokens(analysis, rows, twins, config.gate)
        analysis = replace(analysis, findings=[*prepared, *analysis.findings, *more])
        made = assemble(context, config.timing, cases, {}, samples, rows, analysis, complete)
        for workload in made.workloads:
            case = subjects[workload.id]
            workload.generation = generated(case, speeds[threads[case.id]])
            workload.shapes, workload.data = None, "given" if case.prompts.given else "generated"
        return made

    groups = group_rows(built, config.timing)
    samples, complete = measure_until_interrupted(
        groups, config.timing, context.pool, context.progress, result
    )
    made = result(samples, complete)
    if not (config.out and complete):
        return made
    if config.models.baseline and made.failures:
        return result(samples, True, NothingKept(str(config.out), "the gate fails"))
    specs = {row.id: row.spec for row in built if row.spec.case.model.role != "baseline"}
    own = [row for row in made.rows if row.id in specs]
    swept = {name: case.swept for name, case in subjects.items()}
    if (best := best_to_keep(own, made.comparisons, swept, barred(own, config))) is None:
        return result(samples, True, NothingKept(str(config.out), "no row is ok and within limits"))
    context.progress(f"Writing {config.out}")
    made = result(samples, True, told := keep(specs[best.id], best, config.out, builder))
    return made if isinstance(told, NothingKept) else made.model_copy(update={"kept": best.id})


def _prepare(
    config: GenerateConfig, decoders: Sequence[Decoder], context: RunContext, builder: Builder
) -> tuple[list[DecoderWorkload], list[Finding]]:
    subject, asked = decoders[0], config.generation
    workloads = make_prompts(subject, asked, config.inputs, encoder_inputs(subject, context))
    ladder = ladder_for(decoders, workloads, asked, config.inputs, kept=config.out is not None)
    made = list(converted(subject, context))
    decoders = [*decoders, *(each for each in made if isinstance(each, Decoder))]
    cases = prepare_decoders(decoders, workloads, config.builds, ladder, context, builder)
    return cases, [each for each in made if isinstance(each, Finding)]


def _compare_outputs(cases: Sequence[DecoderWorkload]) -> dict[str, CheckResult]:
    """In a gate, the new model's logits against the old one's, on the same tokens."""
    label = cases[0].model.label
    olds = (case for case in cases if case.model.role == "baseline")
    return {f"{label}/{old.id}": old.verifier.exact(old.reference)(old.original) for old in olds}


def _bandwidth(threads: int, context: RunContext) -> float | None:
    working = [each.spec for each in context.backends if each.probe.can_build]
    if context.pool.host.describe().emulated or not working:
        return None
    context.progress("Measuring the memory's bandwidth")
    try:
        with context.pool.worker(working[0], threads) as worker:
            return worker.call(MeasureBandwidth(threads))
    except WorkerError:  # A small device may lack the memory for it.
        return None
