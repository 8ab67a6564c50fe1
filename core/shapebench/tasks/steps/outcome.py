"""From measured rows to the result document."""

import datetime
import hashlib
import statistics
from collections.abc import Iterator, Sequence

from shapebench.backends import registry
from shapebench.check.reference import UNOPTIMIZED
from shapebench.files import MB, sha256
from shapebench.graph import properties
from shapebench.graph.canonical import FixSettings as GraphSettings
from shapebench.hosts.machine import describe_host
from shapebench.inputs.plan import LoadedModel
from shapebench.inputs.signature import InputShapes, Signature
from shapebench.measure.noise import noise_warnings
from shapebench.measure.rows import Entry, Heat, Method
from shapebench.measure.summary import first_sights, summarize
from shapebench.results.document import Graph, Mix, Model, Result, Row, Settings, Workload
from shapebench.tasks.steps import workshop
from shapebench.tasks.steps.lineup import Case, Lineup

DIAGNOSABLE = ("build", "load", "warm-up", "check")


def record(lineup: Lineup, heats: Sequence[Heat], method: Method) -> Result:
    """What was measured, with nothing yet concluded from it."""
    host, plan, shop = describe_host(), lineup.plan, lineup.workshop
    workloads = [
        _workload(heat, cases, plan.signature)
        for heat, cases in zip(heats, lineup.cases, strict=True)
    ]
    rows = [
        summarize(entry, heat, method, host.id, workload.items)
        for heat, workload in zip(heats, workloads, strict=True)
        for entry in heat.entries
    ]
    for row, entry in zip(rows, (e for heat in heats for e in heat.entries), strict=True):
        if entry in lineup.orders and _is_a_fault(row):
            row.remedy = row.remedy or f"To find where: {_diagnose_command(lineup, entry, method)}"
    made = [graph.fixed for cases in lineup.cases for case in cases for _, graph in _graphs(case)]
    notes = [*plan.notices(), *(notice for fixed in made for notice in fixed.notices)]
    warnings = [*plan.warnings(), *(each for fixed in made for each in fixed.report.warnings)]
    return Result(
        created=_now(),
        settings=_settings(method, shop.pool.timeout, str(shop.runner.choice), lineup.tolerance),
        hosts=[host],
        models=[_model(subject) for subject in lineup.subjects],
        workloads=workloads,
        rows=rows,
        notes=list(dict.fromkeys([*notes, *lineup.notes])),
        warnings=[
            *dict.fromkeys(warning[:1].upper() + warning[1:] for warning in warnings),
            *lineup.warnings,
            *noise_warnings(heats, rows, method.threads, host.cores),
        ],
    )


def nothing_measured(label: str, problem: str) -> Result:
    """For a model of a suite that could not be run: one failed row."""
    host, blank = describe_host(), dict.fromkeys(("workload", "backend", "precision"), "")
    fields = {"id": label, "model": label, "host": host.id, "threads": 0, "build": "original"}
    row = Row.model_validate(blank | fields | {"status": "failed", "stage": "model"})
    row.problem = problem
    return Result(
        created=_now(),
        settings=_settings(Method(launches=0), 0, "", None),
        hosts=[host],
        models=[],
        workloads=[],
        rows=[row],
        failures=[f"{label}: {problem}"],
    )


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _settings(method: Method, timeout: float, reference: str, tolerance: float | None) -> Settings:
    return Settings(
        threads=method.threads,
        concurrency=method.concurrency,
        launches=method.launches,
        blocks=method.blocks,
        block_ms=method.block_s * 1e3,
        seed=method.seed,
        timeout_s=timeout,
        reference=reference,
        tolerance=tolerance,
    )


def _is_a_fault(row: Row) -> bool:
    return row.status == "mismatch" or (row.status == "failed" and row.stage in DIAGNOSABLE)


def _diagnose_command(lineup: Lineup, entry: Entry, method: Method) -> str:
    subject = lineup.orders[entry][0].subject
    flags = ["-b", str(entry.runtime.choice), "--threads", str(method.threads)]
    flags += ["--dynamic"] * (entry.build == "dynamic")
    flags += ["--precision", subject.variant or ""] * subject.converted
    flags += ["--tolerance", str(lineup.tolerance)] * (lineup.tolerance is not None)
    if (reference := lineup.workshop.runner.choice) != registry.choose(UNOPTIMIZED):
        flags += ["--reference", str(reference)]
    return lineup.plan.command("diagnose", subject, *flags)


def _model(subject: LoadedModel) -> Model:
    own, *others = map(sha256, subject.files)
    return Model(
        id=subject.source.label,
        source=subject.source.text,
        sha256=hashlib.sha256("".join([own, *others]).encode()).hexdigest() if others else own,
        size_mb=subject.size / MB,
        precision=properties.precision(subject.model),
        nodes=properties.count_nodes(subject.model),
        role="variant" if subject.variant else "subject",
    )


def _graphs(case: Case) -> Iterator[tuple[workshop.Blueprint, workshop.Graph]]:
    for blueprint in case.blueprints:
        if isinstance(graph := blueprint.graphs.get(GraphSettings()), workshop.Graph):
            yield blueprint, graph


def _workload(heat: Heat, cases: Sequence[Case], signature: Signature) -> Workload:
    traffic, second = heat.workload.traffic, cases[0].second
    golden = any(sample.expected for sample in heat.workload.checks)
    return Workload(
        id=traffic.id,
        model=cases[0].subject.source.label,
        kind=traffic.kind,
        shapes={n: list(s) for n, s in traffic.fixed.shapes.items()} if traffic.fixed else None,
        items=statistics.fmean(_items(point, signature) for point in traffic.points),
        data="golden" if golden else "given" if traffic.samples else "generated",
        checked_sets=len(cases[0].reference.inputs),
        graphs=[
            Graph(
                model=case.subject.source.label,
                build=blueprint.build,
                nodes=graph.fixed.report.nodes_after,
                blockers=list(graph.fixed.report.blockers),
                sha256=graph.hash,
            )
            for case in cases
            for blueprint, graph in _graphs(case)
        ],
        mix=_mix(heat, signature),
        second_shape=signature.label(second[0]) if second else None,
    )


def _items(point: InputShapes, signature: Signature) -> int:
    batches = (symbol for symbol in signature.symbols if signature.is_batch(symbol))
    return next((point.sizes[symbol] for symbol in batches if symbol in point.sizes), 1)


def _mix(heat: Heat, signature: Signature) -> Mix | None:
    workload, traffic = heat.workload, heat.workload.traffic
    if workload.replay is None:
        return None
    replayed = [workload.requests[place] for place in workload.replay[: heat.replayed]]
    there = traffic.distinct / traffic.total if traffic.distinct and traffic.total else None
    return Mix(
        requests=len(replayed),
        shapes=len({tuple(array.shape for array in feeds.values()) for feeds in replayed}),
        first_sights=float(first_sights(heat).mean()),
        smallest=signature.label(traffic.extremes[0]),
        largest=signature.label(traffic.extremes[1]),
        source_requests=traffic.total,
        source_first_sights=there,
    )
