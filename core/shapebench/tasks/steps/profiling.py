"""Each row under its runtime's profiler, apart from the timed launches."""

from collections.abc import Mapping, Sequence
from typing import Any

from shapebench.arrays import save_sets
from shapebench.graph import cost, properties
from shapebench.graph.canonical import canonicalize
from shapebench.graph.load import load
from shapebench.measure.rows import Entry, Heat
from shapebench.results.document import Kernel, Profile, Result, Row
from shapebench.tasks.steps.lineup import Lineup
from shapebench.workers.client import WorkerError

ROUNDS = 3
ROUND_MS, FEWEST_CALLS, MOST_CALLS = 300, 3, 50


def add_profiles(result: Result, lineup: Lineup, heats: Sequence[Heat]) -> None:
    """Rows take turns, and each keeps its quietest round. In a mix, at the largest request."""
    rows, pool = {row.id: row for row in result.rows}, lineup.workshop.pool
    for heat in heats:
        request = save_sets(pool.folder("requests"), heat.workload.requests[:1])
        rounds: dict[Entry, list[Any]] = {e: [] for e in heat.entries if rows[e.id].launches}
        for number in range(ROUNDS):
            lineup.workshop.progress(f"Profiling: round {number + 1} of {ROUNDS}")
            for entry in list(rounds):
                row, artifact = rows[entry.id], entry.artifact
                assert artifact is not None
                try:
                    with pool.worker(entry.runtime.choice, result.settings.threads) as worker:
                        worker.send("hold", requests=request)
                        kernels = worker.call(
                            "profile", artifact=artifact.folder, calls=_calls(row)
                        )
                    why = "its backend has no profiler"
                except WorkerError as error:
                    kernels, why = None, str(error)
                rounds[entry].append(kernels)
                if kernels is None:
                    result.notes.append(f"{row.name} has no profile: {why}.")
                    del rounds[entry]
        flops = _flops_by_node(lineup, heat)
        for entry, tries in rounds.items():
            quietest = min(tries, key=lambda kernels: sum(kernel["ms"] for kernel in kernels))
            rows[entry.id].profile = _profile(lineup, entry, quietest, flops)


def _calls(row: Row) -> int:
    return min(MOST_CALLS, max(FEWEST_CALLS, int(ROUND_MS / (row.time_ms or 1))))


def _flops_by_node(lineup: Lineup, heat: Heat) -> dict[str, int]:
    """Only a static graph knows its sizes. The other builds have the same names for their nodes."""
    subject = lineup.subjects[0]
    model = load(subject.source.path)
    canonicalize(model, lineup.plan.binding(subject, heat.workload.traffic.extremes[1]))
    return {node.name or "": cost.count_flops([node]).total for node in model.graph}


def _profile(
    lineup: Lineup, entry: Entry, kernels: Sequence[Mapping[str, Any]], flops: Mapping[str, int]
) -> Profile:
    case, order = lineup.orders[entry]
    model = case.subject.model
    if not order.original:
        model = load(lineup.workshop.suited(order.blueprint, order.runtime).fixed.path)
    operators = {node.name: node.op_type for node in properties.all_nodes(model)}

    def described(kernel: Mapping[str, Any]) -> Kernel:
        nodes = sorted(kernel["nodes"], key=lambda name: -flops.get(name, 0))
        return Kernel(
            **{**kernel, "nodes": nodes},
            operator=operators.get(nodes[0], kernel["op"]) if nodes else kernel["op"],
            flops=sum(flops.get(name, 0) for name in nodes) or None,
        )

    total = sum(flops.values()) or None
    return Profile(
        nodes=properties.count_nodes(model), flops=total, kernels=[*map(described, kernels)]
    )
