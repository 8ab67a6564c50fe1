"""Rows that fail a run by themselves: wrong ones, those over a limit, and those that are absent."""

from collections.abc import Iterator, Mapping, Sequence

from shapebench.analysis.evidence import nothing_usable
from shapebench.analysis.limits import check_limits
from shapebench.backends.info import BackendInfo
from shapebench.config.gate import GateConfig
from shapebench.experiment.rows import RowSpec
from shapebench.findings.finding import Failure, Finding
from shapebench.findings.rows import LeftToCpu, Mismatch, NoUsableRow
from shapebench.results.document import USABLE, Change, Row
from shapebench.results.wording import offload_text


def mismatches(rows: Sequence[Row], changes: Sequence[Change] = ()) -> Iterator[Failure]:
    """Apart from those that fail among the `changes` already."""
    told = {change.subject for change in changes if change.fails and change.new == "mismatch"}
    for row in rows:
        if row.status == "mismatch" and row.id not in told:
            yield Mismatch(row.problem or "", subject=row.id)


def left_to_cpu(rows: Sequence[Row]) -> Iterator[Failure]:
    for row in rows:
        if row.offload and row.offload.cpu_nodes and not row.offload.allowed:
            yield LeftToCpu(offload_text(row.offload), subject=row.id)


def row_findings(
    specs: Sequence[RowSpec],
    rows: Mapping[str, Row],
    changes: Sequence[Change],
    gate: GateConfig,
    named: Sequence[BackendInfo],
) -> Iterator[Finding]:
    """`named` are the backends that the user asked for. The old model's rows fail nothing."""
    specs = [spec for spec in specs if spec.case.model.role != "baseline"]
    own = [rows[spec.id] for spec in specs]
    yield from mismatches(own, changes)
    yield from left_to_cpu(own)
    yield from check_limits(own, gate)
    workloads, answered = dict.fromkeys(spec.case.id for spec in specs), {*USABLE, "mismatch"}
    for workload in workloads:
        where = workload if len(workloads) > 1 else None
        ran = [s for s in specs if s.case.id == workload and rows[s.id].status in answered]
        absent = [b for b in named if not any(spec.is_of(b) for spec in ran)]
        missing = [NoUsableRow(str(backend.spec), where) for backend in absent]
        if ran:
            yield from missing
        else:
            reasons = missing or [NoUsableRow(None, where)]
            yield from (nothing_usable(None, each.seen(), True, gate) for each in reasons)
