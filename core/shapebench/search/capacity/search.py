"""From built rows to each backend's confirmed rate."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.summary import summarize
from shapebench.config.gate import GateConfig
from shapebench.config.timing import TimingConfig
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import BuiltRow, RowSpec
from shapebench.measure.engine import measure_until_interrupted
from shapebench.measure.samples import GroupSamples
from shapebench.progress import silent
from shapebench.results.document import Row
from shapebench.search.capacity.candidates import Candidate, candidates_of, service_groups
from shapebench.search.capacity.confirmation import Confirmer, Trial, best_of, confirmed

LEAST_PATIENCE_S = 90


@dataclass(frozen=True)
class Surveyed:
    """A build with one number of instances, in a closed loop."""

    samples: GroupSamples
    """With only its own row."""
    row: Row
    candidates: Sequence[Candidate]


@dataclass(frozen=True)
class Search:
    """By backend, as it is typed."""

    surveyed: Mapping[str, Sequence[Surveyed]]
    predicted: Mapping[str, float]
    trials: Mapping[str, Sequence[Trial]]
    complete: bool


def search(
    rows: Sequence[BuiltRow],
    gate: GateConfig,
    timing: TimingConfig,
    context: RunContext,
    deadline: float,
) -> Search:
    """Ctrl-C keeps what has been confirmed."""
    context.progress("Timing each size of request and of batch")
    surveyed, complete = _survey(rows, gate, timing, context)
    confirmer = Confirmer(
        gate, timing, context, max(timing.time_s or 0, LEAST_PATIENCE_S), deadline
    )
    predicted, trials = dict[str, float](), {name: list[Trial]() for name in surveyed}
    with contextlib.suppress(KeyboardInterrupt):
        ranked = {
            name: best_of([candidate for each in own for candidate in each.candidates], gate)
            for name, own in surveyed.items()
            if complete
        }
        predicted = {name: own[0][0] for name, own in ranked.items() if own}
        for place, name in enumerate(sorted(predicted, key=lambda name: -predicted[name])):
            # The more promising a backend, the larger its share of the time.
            share_s = (deadline - time.monotonic()) * 2 / (len(predicted) - place + 1)
            best = max((each.rate for each in map(confirmed, trials.values()) if each), default=0)
            for trial in confirmer.trials(ranked[name], time.monotonic() + share_s, best):
                trials[name].append(trial)
        return Search(surveyed, predicted, trials, complete)
    return Search(surveyed, predicted, trials, False)


def _survey(
    rows: Sequence[BuiltRow], gate: GateConfig, timing: TimingConfig, context: RunContext
) -> tuple[dict[str, list[Surveyed]], bool]:
    once, limit_ms = replace(timing, launches=1, time_s=None), max(gate.max_latency_ms.values())

    def measured(some: Sequence[BuiltRow]) -> tuple[list[Surveyed], bool]:
        groups = service_groups(some, context.config.inputs.max_batch, limit_ms)
        samples, complete = measure_until_interrupted(groups, once, context.pool, silent)
        return [_surveyed(group, key, timing) for group in samples for key in group.rows], complete

    found, complete = measured(rows)
    # A build that declines joined batches may still take one request at a time.
    declined = [each for each in found if not each.row.ran and _was_joined(each)]
    if complete and declined:
        with contextlib.suppress(KeyboardInterrupt):
            complete = False
            again, complete = measured([_unjoined(built_of(each)) for each in declined])
            found = [each for each in found if all(each is not d for d in declined)] + again
    by_backend: dict[str, list[Surveyed]] = {}
    for each in found:
        by_backend.setdefault(each.row.backend_text, []).append(each)
    return {name: _static_for_singles(own) for name, own in by_backend.items()}, complete


def _static_for_singles(surveyed: list[Surveyed]) -> list[Surveyed]:
    """Beside a static build that works, `run` could not repeat a dynamic one alone."""
    if not any(each.row.build == "static" and each.candidates for each in surveyed):
        return surveyed
    return [
        replace(each, candidates=each.candidates[1:]) if each.row.build == "dynamic" else each
        for each in surveyed
    ]


def built_of(surveyed: Surveyed) -> BuiltRow:
    return surveyed.samples.rows[surveyed.row.id].row


def _surveyed(group: GroupSamples, key: str, timing: TimingConfig) -> Surveyed:
    own = replace(group, rows={key: (samples := group.rows[key])})
    spec = samples.row.spec
    row = summarize(own, spec.case.resources.threads)[key]
    is_sound = row.launches and row.status != "mismatch"
    candidates = list(candidates_of(samples, timing)) if is_sound else []
    return Surveyed(own, row, candidates)


def _was_joined(surveyed: Surveyed) -> bool:
    built = built_of(surveyed)
    return built.runs and built.spec.case.joined is not None


def _unjoined(row: BuiltRow) -> BuiltRow:
    case = row.spec.case
    plain = replace(case, workload=replace(case.workload, batching=None), joined=None)
    return replace(row, spec=RowSpec.of(plain, row.spec.backend, row.spec.graph))
