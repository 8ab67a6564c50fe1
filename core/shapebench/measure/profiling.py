"""Each row under its runtime's profiler, apart from the timed launches."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shapebench import backend
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import RowSpec
from shapebench.graph import cost, properties
from shapebench.graph.load import load
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.samples import GroupSamples, RowSamples
from shapebench.results.document import Kernel, Profile
from shapebench.workers.client import WorkerError
from shapebench.workers.messages import LoadRequests, RunProfiler
from shapebench.workers.pool import WorkerPool

ROUNDS = 3
ROUND_MS, FEWEST_CALLS, MOST_CALLS = 300, 3, 50

Kernels = Sequence[backend.Kernel]


def profile_rows(
    group: GroupSamples, context: RunContext, builder: Builder
) -> dict[str, Profile | WorkerError | None]:
    """Rows take turns, and each keeps its quietest round. In a mix, at the largest request.

    None stands for a backend that has no profiler.
    """
    request = context.pool.put_sets(group.workload.requests[:1])
    rounds: dict[str, list[Kernels]] = {
        key: [] for key, row in group.rows.items() if row.launches and not row.problem
    }
    found: dict[str, Profile | WorkerError | None] = {}
    for number in range(ROUNDS):
        context.progress(f"Profiling: round {number + 1} of {ROUNDS}")
        for key in list(rounds):
            kernels = _kernels(group.rows[key], request, context.pool)
            if isinstance(kernels, list):
                rounds[key].append(kernels)
            else:
                found[key] = kernels
                del rounds[key]
    flops = _flops_by_node(group.workload, context)
    for key, tries in rounds.items():
        quietest = min(tries, key=lambda kernels: sum(kernel.ms for kernel in kernels))
        found[key] = _profile(group.rows[key].row.spec, quietest, flops, builder)
    return found


def _kernels(
    row: RowSamples, request: Path, pool: WorkerPool
) -> list[backend.Kernel] | WorkerError | None:
    artifact, call_ms = row.row.require_artifact(), row.launches[0].warm_up.call_ns / 1e6
    calls = min(MOST_CALLS, max(FEWEST_CALLS, int(ROUND_MS / call_ms)))
    try:
        with pool.worker(row.row.spec.backend.spec, artifact.manifest.resources.threads) as worker:
            worker.send(LoadRequests(request))
            return worker.call(RunProfiler(pool.host.put(artifact.folder), calls))
    except WorkerError as error:
        return error


def _flops_by_node(workload: WorkloadData, context: RunContext) -> dict[str, int]:
    """Only a static graph knows its sizes. The other builds have the same names for their nodes."""
    try:
        model, _ = context.plan.canonical(context.subject, workload.traffic.extremes[1])
    except Error:  # The rows that need that graph say why.
        return {}
    return {node.name or "": cost.count_flops([node]).total for node in model.graph}


def _profile(row: RowSpec, kernels: Kernels, flops: Mapping[str, int], builder: Builder) -> Profile:
    model = row.case.model.ir
    if row.build != "original":
        model = load(builder.adapted(row.graph, row.backend).path)
    operators = {node.name: node.op_type for node in properties.all_nodes(model)}

    def described(kernel: backend.Kernel) -> Kernel:
        nodes = sorted(kernel.nodes, key=lambda name: -flops.get(name, 0))
        return Kernel(
            **{**vars(kernel), "nodes": nodes},
            operator=operators.get(nodes[0], kernel.op) if nodes else kernel.op,
            flops=sum(flops.get(name, 0) for name in nodes) or None,
        )

    nodes, total = properties.count_nodes(model), sum(flops.values()) or None
    return Profile(nodes=nodes, flops=total, kernels=[*map(described, kernels)])
