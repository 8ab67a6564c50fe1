"""Rows that fail a run by themselves: wrong ones, those over a limit, and those that are absent."""

from collections.abc import Iterator, Mapping, Sequence

from shapebench.analysis.gate import over_limits
from shapebench.backends.info import BackendInfo
from shapebench.config.gate import GateConfig
from shapebench.experiment.rows import RowSpec
from shapebench.findings.finding import Failure
from shapebench.findings.rows import Mismatch, NoUsableRow
from shapebench.results.document import USABLE, Change, Row


def mismatches(rows: Sequence[Row], changes: Sequence[Change] = ()) -> Iterator[Failure]:
    """Apart from those that fail among the `changes` already."""
    told = {change.subject for change in changes if change.fails and change.new == "mismatch"}
    for row in rows:
        if row.status == "mismatch" and row.id not in told:
            yield Mismatch(row.problem or "", subject=row.id)


def row_failures(
    specs: Sequence[RowSpec],
    rows: Mapping[str, Row],
    changes: Sequence[Change],
    gate: GateConfig,
    named: Sequence[BackendInfo],
) -> Iterator[Failure]:
    """`named` are the backends that the user asked for. The old model's rows fail nothing."""
    specs = [spec for spec in specs if spec.case.model.role != "baseline"]
    yield from mismatches([rows[spec.id] for spec in specs], changes)
    yield from (excess for spec in specs for excess in over_limits(rows[spec.id], gate))
    workloads = dict.fromkeys(spec.case.id for spec in specs)
    for workload in workloads:
        where = workload if len(workloads) > 1 else None
        statuses = {spec: rows[spec.id].status for spec in specs if spec.case.id == workload}
        if not named and not set(statuses.values()) & set(USABLE):
            yield NoUsableRow(None, where)
        for backend in named:
            own = {status for spec, status in statuses.items() if spec.is_of(backend)}
            if not own & {*USABLE, "mismatch"}:
                yield NoUsableRow(str(backend.spec), where)
