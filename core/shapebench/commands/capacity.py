"""`shapebench capacity`: the highest rate that holds a limit on latency, and how to deploy it."""

import time as clock
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from shapebench.analysis.assemble import assemble, preparation_findings
from shapebench.analysis.build_command import with_build_commands
from shapebench.backend import Resources
from shapebench.commands.each_host import on_each_host
from shapebench.config.arrivals import check_batch
from shapebench.config.config import DEFAULT_TIMEOUT_S, parse_backends, parse_reference
from shapebench.config.gate import GateConfig
from shapebench.config.hosts import parse_hosts
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import File, InputKeywords, Texts, refuse_unknown
from shapebench.config.measuring import MeasuringConfig, with_untouched
from shapebench.config.models import ModelsConfig
from shapebench.config.quality import QualityThresholds
from shapebench.config.threads import Counts, ThreadSweep, one_count
from shapebench.config.timing import TimingConfig, parse_seconds
from shapebench.errors import Error
from shapebench.experiment.batches import CannotJoin, with_batches
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload, prepare_cases
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.rows import RowSpec, plan_rows
from shapebench.findings.arrivals import NotBatched
from shapebench.findings.finding import Finding
from shapebench.progress import Progress, silent
from shapebench.results.document import Result
from shapebench.search.capacity.answer import answer
from shapebench.search.capacity.search import search

DEFAULT_S = 150
DEFAULT_BATCH = 16


def capacity(
    model: File,
    *,
    max_latency: Texts | float,
    max_memory: str | float | None = None,
    backend: Texts = None,
    on: Texts = None,
    original: bool = True,
    threads: Counts = None,
    concurrency: Counts = None,
    max_batch: int = DEFAULT_BATCH,
    time: str | float | None = None,
    requests: int | None = None,
    reference: str | None = None,
    tolerance: float | None = None,
    label: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputKeywords],
) -> Result:
    """Each keyword is the flag of the same name. A row has `capacity` if a rate was confirmed.

    Raises `Error` for bad input. On Ctrl-C, the `KeyboardInterrupt` has a `result` if anything
    was measured.
    """
    refuse_unknown(options, capacity, InputKeywords)
    check_batch(max_batch)
    gate = GateConfig.parse({"max_latency": max_latency, "max_memory": max_memory})
    if not gate.max_latency_ms:
        raise Error("`capacity` needs a limit to hold", "Add --max-latency p99=50ms.")
    inputs, backends = InputConfig.parse(options, requests), parse_backends(backend)
    total = one_count(threads, "capacity")
    sweep = (
        ThreadSweep.parse(total, concurrency) if concurrency is not None else ThreadSweep((), ())
    )
    seconds = DEFAULT_S if time is None else parse_seconds(time)
    config = MeasuringConfig(
        command=("capacity", *gate.limit_flags),
        models=ModelsConfig.parse(model, label=label),
        inputs=replace(inputs, max_batch=max_batch),
        backends=with_untouched(backends, original),
        named=backends if backend else (),
        threads=total,
        concurrency=max(sweep.concurrency, default=1),
        sweep=sweep,
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        timing=replace(TimingConfig.parse(None, requests, inputs.seed), time_s=seconds),
        gate=gate,
        quality=QualityThresholds(),
    )
    return on_each_host(_on_host, config, parse_hosts(on), progress)


def _on_host(config: MeasuringConfig, progress: Progress) -> Result:
    deadline = clock.monotonic() + (config.timing.time_s or 0)
    with open_context(config, progress) as context, Builder(context, to_time=True) as builder:
        context.require_times("`capacity`")
        if len(context.plan.traffic) > 1:
            raise Error("`capacity` takes one shape or one mix, not a sweep", "Run each by itself.")
        (case,) = prepare_cases(context, builder, static=True, dynamic=config.inputs.max_batch > 1)
        joined, of_joining = _joined(case, context)
        specs = [
            spec for each in _splits(config, context) for spec in _rows(case, joined, each, context)
        ]
        found = search(specs, config.gate, config.timing, context, builder, deadline)

        told, graphs = answer(found, config, context), builder.graphs()
        findings = [*preparation_findings(context, [case], graphs), *of_joining]
        analysis = replace(told.analysis, findings=[*findings, *told.analysis.findings])
        case = replace(case, resources=Resources(context.resources.threads))
        plain = replace(context, resources=case.resources)
        groups = [told.samples]
        made = assemble(
            plain, config.timing, [case], graphs, groups, told.rows, analysis, found.complete
        )
        return with_build_commands(made, [each.row for each in told.samples.rows.values()], context)


def _joined(case: ModelWorkload, context: RunContext) -> tuple[ModelWorkload, list[Finding]]:
    if context.config.inputs.max_batch == 1:
        return case, []
    try:
        (joined,), findings = with_batches([case], context)
    except CannotJoin as error:
        return case, [NotBatched(error.reason, error.remedy)]
    return joined, findings


def _splits(config: MeasuringConfig, context: RunContext) -> list[Resources]:
    """Unless the user lists the instances, each number that shares the threads out evenly."""
    threads = context.resources.threads
    even = [count for count in range(1, threads + 1) if not threads % count]
    return [Resources(threads, count) for count in config.sweep.concurrency or even]


def _rows(
    case: ModelWorkload, joined: ModelWorkload, resources: Resources, context: RunContext
) -> Sequence[RowSpec]:
    """At one shape, a dynamic build is there only for batches."""
    plain, joined = (replace(each, resources=resources) for each in (case, joined))
    plain = plain if joined.joined else joined
    return [
        spec if spec.build == "static" else RowSpec.of(joined, spec.backend, spec.graph)
        for spec in plan_rows([plain], context.backends)
        if joined.joined or spec.build != "dynamic" or not case.workload.traffic.fixed
    ]
