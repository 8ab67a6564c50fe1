"""From measured rows to the result document."""

import datetime
import hashlib
import statistics
from collections.abc import Iterator, Sequence

from shapebench.files import MB, sha256
from shapebench.graph import traits
from shapebench.graph.canonical import Settings as GraphSettings
from shapebench.inputs.plan import Subject
from shapebench.inputs.signature import Point, Signature
from shapebench.measure.host import describe_host
from shapebench.measure.noise import noise_warnings
from shapebench.measure.rows import Heat, Method
from shapebench.measure.summary import first_sights, summarize
from shapebench.results.document import Graph, Mix, Model, Result, Settings, Workload
from shapebench.tasks.steps import workshop
from shapebench.tasks.steps.lineup import Case, Lineup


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
    made = [graph.fixed for cases in lineup.cases for case in cases for _, graph in _graphs(case)]
    notes = [*plan.notices(), *(notice for fixed in made for notice in fixed.notices)]
    warnings = [*plan.warnings(), *(each for fixed in made for each in fixed.report.warnings)]
    return Result(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        settings=Settings(
            threads=method.threads,
            concurrency=method.concurrency,
            launches=method.launches,
            blocks=method.blocks,
            block_ms=method.block_s * 1e3,
            seed=method.seed,
            timeout_s=shop.crew.timeout,
            reference=str(shop.runner.choice),
            tolerance=lineup.tolerance,
        ),
        hosts=[host],
        models=[_model(subject) for subject in plan.subjects],
        workloads=workloads,
        rows=rows,
        notes=list(dict.fromkeys([*notes, *lineup.notes])),
        warnings=[
            *dict.fromkeys(warning[:1].upper() + warning[1:] for warning in warnings),
            *noise_warnings(heats, rows, method.threads, host.cores),
        ],
    )


def _model(subject: Subject) -> Model:
    own, *others = map(sha256, subject.files)
    return Model(
        id=subject.source.label,
        source=subject.source.text,
        sha256=hashlib.sha256("".join([own, *others]).encode()).hexdigest() if others else own,
        size_mb=subject.size / MB,
        precision=traits.precision(subject.model),
        nodes=traits.count_nodes(subject.model),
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


def _items(point: Point, signature: Signature) -> int:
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
