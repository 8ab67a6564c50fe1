"""Putting the result document together."""

import datetime
import hashlib
from collections.abc import Iterator, Mapping, Sequence

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.noise import noise_warnings, unreplayed_shapes
from shapebench.analysis.remarks import check_remarks
from shapebench.analysis.summary import shapes_of
from shapebench.analysis.threads import best_threads, other_threads
from shapebench.config.timing import TimingConfig
from shapebench.experiment.build import CanonicalGraph
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.experiment.graphs import GraphSpec
from shapebench.experiment.rows import RowSpec
from shapebench.files import MB
from shapebench.findings.finding import Finding, records
from shapebench.findings.inputs import NoSecondShape
from shapebench.findings.rows import InternalFault, ModelFailed
from shapebench.findings.timing import RunInterrupted
from shapebench.graph import properties
from shapebench.hosts.host import HostInfo
from shapebench.inputs.model import LoadedModel
from shapebench.measure.samples import GroupSamples
from shapebench.results import document
from shapebench.results.document import Result, Row, finding_fields

DIAGNOSABLE = ("build", "load", "warm-up", "check")

Graphs = Mapping[GraphSpec, CanonicalGraph]


def assemble(
    context: RunContext,
    timing: TimingConfig,
    cases: Sequence[ModelWorkload],
    graphs: Graphs,
    groups: Sequence[GroupSamples],
    rows: Mapping[str, Row],
    analysis: Analysis,
    complete: bool = True,
) -> Result:
    host, config, resources = context.pool.host.describe(), context.config, context.resources
    specs = {key: row.row.spec for group in groups for key, row in group.rows.items()}
    made = max((len({each.number for each in row.launches}) for row in rows.values()), default=0)
    findings = [
        *([] if complete else [RunInterrupted()]),
        *analysis.findings,
        *noise_warnings(groups, rows.values(), resources.threads, host.cores),
        *other_threads(cases, rows),
        *best_threads(cases, rows, analysis.recommendations),
        *unreplayed_shapes(groups, rows),
        *check_remarks(groups, rows),
    ]
    return Result(
        created=_now(),
        complete=complete,
        settings=document.Settings(
            threads=resources.threads,
            concurrency=resources.concurrency,
            launches=timing.launches if timing.time_s is None else made,
            time_s=timing.time_s,
            blocks=timing.blocks,
            block_ms=timing.block_s * 1e3,
            seed=timing.seed,
            timeout_s=config.timeout,
            reference=str(context.reference.backend),
            tolerance=config.tolerance,
        ),
        hosts=[_host(host)],
        models=[_model(model) for model in dict.fromkeys(case.model for case in cases)],
        workloads=[_workload(group, cases, graphs, context, analysis) for group in groups],
        rows=[_with_remedy(row, specs[key], context) for key, row in rows.items()],
        comparisons=list(analysis.comparisons),
        recommendations=list(analysis.recommendations),
        changes=list(analysis.changes),
        **finding_fields(records(findings)),
    )


def preparation_findings(
    context: RunContext, cases: Sequence[ModelWorkload], graphs: Graphs
) -> Iterator[Finding]:
    yield from context.findings()
    for case in cases:
        made = (graphs[spec] for spec in case.graphs.values() if spec in graphs)
        yield from (finding for graph in made for finding in graph.findings)
        if "dynamic" in case.graphs and case.workload.traffic.fixed and not case.second:
            yield NoSecondShape(case.model.label, case.id.removesuffix(case.swept))


def nothing_measured(label: str, problem: str, host: HostInfo, internal: bool = False) -> Result:
    """For a model of a suite that could not be run: one failed row."""
    kind = InternalFault if internal else ModelFailed
    blank = dict.fromkeys(("workload", "backend", "precision"), "")
    row = {"id": label, "model": label, "host": host.id, "threads": 0, "build": "original"}
    failure = {"status": "failed", "stage": "model", "problem": problem}
    zeros = dict.fromkeys(("launches", "blocks", "block_ms", "seed", "timeout_s"), 0)
    settings = zeros | {"threads": 1, "concurrency": 1, "reference": ""}
    return Result(
        created=_now(),
        settings=document.Settings.model_validate(settings),
        hosts=[_host(host)],
        models=[],
        workloads=[],
        rows=[Row.model_validate(blank | row | failure)],
        **finding_fields(records([kind(problem, subject=label)])),
    )


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _host(host: HostInfo) -> document.Host:
    return document.Host(**vars(host))


def _with_remedy(row: Row, spec: RowSpec, context: RunContext) -> Row:
    at_fault = row.status == "mismatch" or (row.status == "failed" and row.stage in DIAGNOSABLE)
    is_searched = row.build == "bundle" or (spec.case.model.converted and row.variant == "auto")
    if row.remedy or not at_fault or is_searched or spec.case.workload.sequences:
        return row
    model = spec.case.model
    flags = ["-b", str(spec.backend.spec), "--threads", str(spec.case.resources.threads)]
    flags += context.config.host_flags
    flags += ["--dynamic"] * (spec.build == "dynamic")
    flags += ["--precision", model.variant or ""] * model.converted
    flags += context.config.check_flags
    command = context.config.command_line(model.source.text, "diagnose", *flags)
    return row.model_copy(update={"remedy": f"To find where: {command}"})


def _model(model: LoadedModel) -> document.Model:
    own, *others = model.hashes
    return document.Model(
        id=model.label,
        source=model.source.text,
        sha256=hashlib.sha256("".join([own, *others]).encode()).hexdigest() if others else own,
        size_mb=model.size / MB,
        precision=model.precision,
        nodes=properties.count_nodes(model.ir),
        role=model.role,
    )


def _workload(
    group: GroupSamples,
    cases: Sequence[ModelWorkload],
    graphs: Graphs,
    context: RunContext,
    analysis: Analysis,
) -> document.Workload:
    traffic = group.workload.traffic
    subject = subject_cases(cases)[traffic.id]
    golden = any(sample.expected for sample in group.workload.checks)
    specs = [spec for case in cases if case.id == traffic.id for spec in case.graphs.values()]
    every = [case.resources for case in cases]
    return document.Workload(
        id=traffic.id,
        model=subject.model.label,
        kind=traffic.kind,
        shapes={n: list(s) for n, s in traffic.fixed.shapes.items()} if traffic.fixed else None,
        items=subject.items,
        data="golden" if golden else "given" if traffic.samples else "generated",
        checked_sets=len(subject.reference.inputs),
        graphs=[
            document.Graph(
                model=spec.model.label,
                build=spec.kind,
                nodes=graphs[spec].report.nodes_after,
                blockers=list(graphs[spec].report.blockers),
                sha256=graphs[spec].sha256,
            )
            for spec in specs
            if spec in graphs
        ],
        stream=_stream(subject),
        precision_search=analysis.precision_search,
        capacity_within_ms=analysis.capacity_within_ms,
        mix=_mix(group, context),
        second_shape=subject.second.label if subject.second else None,
        threads=subject.resources.threads if len({r.threads for r in every}) > 1 else None,
        concurrency=(
            subject.resources.concurrency if len({r.concurrency for r in every}) > 1 else None
        ),
    )


def _stream(case: ModelWorkload) -> document.Stream | None:
    if case.stream is None:
        return None
    steps, checked = len(case.workload.requests), len(case.stream.inputs)
    return document.Stream(steps=steps, checked_steps=checked, samples=case.workload.traffic.total)


def _mix(group: GroupSamples, context: RunContext) -> document.Mix | None:
    if group.driver.replayed is None:
        return None
    warmed_up, *replayed = shapes_of(group, [0, *group.driver.replayed])
    traffic, signature = group.workload.traffic, context.plan.signature
    there = traffic.distinct / traffic.total if traffic.distinct and traffic.total else None
    return document.Mix(
        requests=len(replayed),
        sample=len(group.driver.timed) if len(group.driver.timed) < len(replayed) else None,
        shapes=len(set(replayed)),
        first_sights=len(set(replayed) - {warmed_up}) / len(replayed),
        smallest=signature.label(traffic.extremes[0]),
        largest=signature.label(traffic.extremes[1]),
        source_requests=traffic.total,
        source_first_sights=there,
    )
