"""What a result's rows amount to: a ranking, or a gate's answer. And whether the command fails."""

from collections.abc import Iterator, Sequence

from shapebench.backends.registry import BackendSpec
from shapebench.check.checker import OutputChecker
from shapebench.check.equivalence import rule_for
from shapebench.check.reference import Reference
from shapebench.errors import listing
from shapebench.graph import properties
from shapebench.measure.advice import Ranking, sweep_note
from shapebench.measure.gate import Gate, failure
from shapebench.measure.noise import sensitivity
from shapebench.measure.ratios import Pairing, PendingComparison, apply_holm
from shapebench.results.document import USABLE, Change, Result, Row, Workload
from shapebench.tasks.steps.lineup import Case, Lineup


def pairing_for(result: Result, workload: Workload) -> Pairing:
    timed = (row for row in result.rows if row.workload == workload.id and row.launches)
    return Pairing(workload.mix is not None, result.settings.concurrency > 1, next(timed, None))


def rank(result: Result, others: Sequence[PendingComparison] = ()) -> None:
    """Recommend a row for each workload. `others` are decided together with these claims."""
    standings = {
        each.id: Ranking(
            [r for r in result.rows if r.workload == each.id], pairing_for(result, each)
        )
        for each in result.workloads
    }
    result.comparisons = apply_holm([*(c for s in standings.values() for c in s.claims()), *others])
    result.recommendations = [
        standings[w.id].advise(w, result.comparisons) for w in result.workloads
    ]
    result.notes[:0] = filter(None, [sweep_note(result.recommendations, result.rows)])
    result.notes += sensitivity(result.comparisons, result.rows)


def apply_gate(result: Result, lineup: Lineup, gate: Gate) -> None:
    """Set each row of the new model against its twin. Claiming no more keeps the gate sharp."""
    new, old = result.models
    old.role = "baseline"
    olds = {(row.name, row.workload): row for row in result.rows if row.model == old.id}
    news = (row for row in result.rows if row.model == new.id)
    pairs = [
        (row, olds[row.name, row.workload]) for row in news if (row.name, row.workload) in olds
    ]
    pairings = {workload.id: pairing_for(result, workload) for workload in result.workloads}
    claims = (pairings[ours.workload].claim(ours, theirs, "gate") for ours, theirs in pairs)
    result.comparisons = apply_holm(list(filter(None, claims)))
    timings = {comparison.row: comparison for comparison in result.comparisons}
    for ours, theirs in lineup.cases:
        detections = lineup.detections(theirs)
        rule = rule_for(properties.precision(theirs.subject.model), limit=lineup.tolerance)
        result.changes.append(
            _outputs(ours, OutputChecker(theirs.reference, rule, detections), gate)
        )
    for row, twin in pairs:
        result.changes += gate.changes(row, twin, timings.get(row.id))
    result.failures += [failure(change) for change in result.changes if change.fails]
    result.notes += sensitivity(result.comparisons)


def _outputs(new: Case, judge: OutputChecker, gate: Gate) -> Change:
    """A bad export agrees with itself, so its reference is judged by the old model's."""
    subject, old = f"{new.subject.source.label}/{new.workload.traffic.id}", judge.reference
    if gone := [name for name in old.outputs[0] if name not in new.reference.outputs[0]]:
        return gate.change(subject, "outputs", "ok", "mismatch", f"lack {listing(gone, 3)}", True)
    answers = dict(zip(map(id, new.reference.inputs), new.reference.outputs, strict=True))
    if any(id(feeds) not in answers for feeds in old.inputs):
        text = "are missing for inputs that the old model takes"
        return gate.change(subject, "outputs", "ok", "mismatch", text, True)
    steady = Reference(old.inputs, old.outputs, old.random & new.reference.random)
    found = OutputChecker(steady, judge.rule, judge.detections)(
        [answers[id(f)] for f in old.inputs]
    )
    text = {
        "ok": f"match the old model's, to {found.error:.1g}",
        "unverified": f"are unverified against the old model's: {found.reason}",
        "mismatch": f"differ from the old model's: {found.reason}",
    }[found.status]
    return gate.change(subject, "outputs", "ok", found.status, text, found.status == "mismatch")


def add_failures(result: Result, gate: Gate, named: Sequence[BackendSpec]) -> None:
    """`named` are the backends that the user asked for."""
    old = {model.id for model in result.models if model.role == "baseline"}
    rows = [row for row in result.rows if row.model not in old]
    told = {
        change.subject for change in result.changes if change.fails and change.new == "mismatch"
    }
    for row in rows:
        if row.status == "mismatch" and row.id not in told:
            result.failures.append(f"{row.id}: mismatch: {row.problem}")
        result.failures += (f"{row.id}: {excess}" for excess in gate.over_limits(row))
    for workload in result.workloads:
        where = f" at {workload.id}" if len(result.workloads) > 1 else ""
        own = [row for row in rows if row.workload == workload.id]
        result.failures += (f"{lack}{where}" for lack in _lacks(own, named))


def _lacks(rows: Sequence[Row], named: Sequence[BackendSpec]) -> Iterator[str]:
    def stands_for(row: Row, choice: BackendSpec) -> bool:
        options = (
            {**row.options, "aot": choice.options.get("aot")}
            if row.build == "original"
            else row.options
        )
        return (row.backend, options) == (choice.name, choice.options)

    usable = [row for row in rows if row.status in USABLE]
    if not usable and not named:
        yield "no row is usable"
    for choice in named:
        own = [row for row in rows if stands_for(row, choice)]
        if not any(row.status in USABLE or row.status == "mismatch" for row in own):
            yield f"{choice} was asked for, and has no usable row"
