"""Building each deployment, and timing its calls in a closed loop."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.summary import summarize
from shapebench.config.gate import GateConfig
from shapebench.config.timing import TimingConfig
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import BuiltRow, RowSpec, build_rows
from shapebench.measure.engine import measure_until_interrupted
from shapebench.measure.samples import GroupSamples
from shapebench.progress import silent
from shapebench.results.document import Row
from shapebench.search.capacity.candidates import Candidate, candidates_of, service_groups
from shapebench.workers.drivers.service import LEAST_GAIN


@dataclass(frozen=True)
class Surveyed:
    """A build with one number of instances, in a closed loop."""

    samples: GroupSamples
    """With only its own row."""
    row: Row
    candidates: Sequence[Candidate]


def survey(
    rows: Sequence[RowSpec],
    gate: GateConfig,
    timing: TimingConfig,
    context: RunContext,
    builder: Builder,
) -> tuple[dict[str, list[Surveyed]], bool]:
    """By backend, as it is typed. Also returns whether it is complete."""
    once, limit_ms = replace(timing, launches=1, time_s=None), max(gate.max_latency_ms.values())

    def measured(some: Sequence[BuiltRow]) -> tuple[list[Surveyed], bool]:
        context.progress("Timing each size of request and of batch")
        groups = service_groups(some, context.config.inputs.max_batch, limit_ms)
        samples, complete = measure_until_interrupted(groups, once, context.pool, silent)
        return [_surveyed(group, key, timing) for group in samples for key in group.rows], complete

    # Batches gain most where an instance has the most threads, so that is tried first.
    fewest = min(row.case.resources.concurrency for row in rows)
    later = [r for r in rows if _is_for_batches(r) and r.case.resources.concurrency > fewest]
    found, complete = measured(build_rows([row for row in rows if row not in later], builder))
    with contextlib.suppress(KeyboardInterrupt):
        if complete and (worth := [row for row in later if _may_pay(row, found, fewest)]):
            complete = False
            more, complete = measured(build_rows(worth, builder))
            found += more
        # A build that declines joined batches may still take one request at a time.
        if complete and (declined := [e for e in found if not e.row.ran and _was_joined(e)]):
            complete = False
            again, complete = measured([_unjoined(_built_of(each)) for each in declined])
            found = [each for each in found if all(each is not d for d in declined)] + again
    by_backend: dict[str, list[Surveyed]] = {}
    for each in found:
        by_backend.setdefault(each.row.backend_text, []).append(each)
    return {name: _static_for_singles(own) for name, own in by_backend.items()}, complete


def _is_for_batches(row: RowSpec) -> bool:
    return row.build == "dynamic" and row.case.workload.traffic.fixed is not None


def _may_pay(row: RowSpec, found: Sequence[Surveyed], instances: int) -> bool:
    """Where its backend's batches cost less than its static build's calls, or that build fails."""
    rates: dict[str, float] = {}
    for each in found:
        spec = _built_of(each).spec
        if spec.backend is row.backend and spec.case.resources.concurrency == instances:
            rates[spec.build] = max((c.simulation.saturation for c in each.candidates), default=0)
    return not rates.get("static") or rates["dynamic"] * LEAST_GAIN > rates["static"]


def _static_for_singles(surveyed: list[Surveyed]) -> list[Surveyed]:
    """Beside a static build that works, `run` could not repeat a dynamic one alone."""
    if not any(each.row.build == "static" and each.candidates for each in surveyed):
        return surveyed
    return [
        replace(each, candidates=each.candidates[1:]) if each.row.build == "dynamic" else each
        for each in surveyed
    ]


def _built_of(surveyed: Surveyed) -> BuiltRow:
    return surveyed.samples.rows[surveyed.row.id].row


def _surveyed(group: GroupSamples, key: str, timing: TimingConfig) -> Surveyed:
    own = replace(group, rows={key: (samples := group.rows[key])})
    spec = samples.row.spec
    row = summarize(own, spec.case.resources.threads)[key]
    is_sound = row.launches and row.status != "mismatch"
    candidates = list(candidates_of(samples, timing)) if is_sound else []
    return Surveyed(own, row, candidates)


def _was_joined(surveyed: Surveyed) -> bool:
    built = _built_of(surveyed)
    return built.runs and built.spec.case.joined is not None


def _unjoined(row: BuiltRow) -> BuiltRow:
    case = row.spec.case
    plain = replace(case, workload=replace(case.workload, batching=None), joined=None)
    return replace(row, spec=RowSpec.of(plain, row.spec.backend, row.spec.graph))
