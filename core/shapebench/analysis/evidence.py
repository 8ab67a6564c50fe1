"""Where a gate has no evidence either way, and what would settle it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from shapebench.config.gate import GateConfig
from shapebench.findings.gate import CouldNotTell, EvidenceLacking, EvidenceRequired
from shapebench.results.document import USABLE, Change, Comparison, Row

NEVER_RAN = "it was built, but did not run", "Run it where its device is."
BOTH_OVERLOADED = "both models are overloaded", "Lower --rate."
ONE_LAUNCH = "one launch gives no interval", "Give --launches 6."


def could_not_tell(
    subject: str | None, aspect: str, reason: str, remedy: str, required: bool, gate: GateConfig
) -> CouldNotTell:
    """It makes the command exit with 1 if evidence was `required`, or `inconclusive` was typed."""
    kind = EvidenceRequired if required or "inconclusive" in gate.typed else EvidenceLacking
    return kind(aspect, reason, remedy, subject=subject)


def settled_by(launches: int | None, rows: Iterable[Row] = ()) -> str:
    """The flag that gives these rows so many launches: `--time`, if that is what stopped them."""
    late = [row.launches for row in rows if row.stopped == "time"]
    if not late:
        return f"About --launches {launches} would settle it." if launches else "Add --launches."
    most = max(late, key=len)
    if not (launches and (spent_s := most[-1].end_s)):
        return "The time ran out. A far longer --time may settle it."
    minutes = math.ceil(spent_s * max(launches / len(most), 1) / 60)
    return f"The time ran out. About --time {minutes}m would settle it."


def unsettled_latency(
    changes: Sequence[Change],
    comparisons: Sequence[Comparison],
    gate: GateConfig,
    drift: float = 0,
    rows: Sequence[Row] = (),
) -> Iterator[CouldNotTell]:
    """One remedy settles all the rows that more launches can."""
    unsettled = {each.subject: each for each in changes if each.aspect == "inconclusive"}
    timings = [each for each in comparisons if each.row in unsettled and gate.covers("latency")]
    needed = max((each.launches_needed or 0 for each in timings), default=0)
    threshold = f"{gate.threshold * 100:g}%"
    for row in (row for row in rows if row.overloaded and row.id in unsettled):
        if gate.covers("latency"):
            yield could_not_tell(row.id, "latency", *BOTH_OVERLOADED, unsettled[row.id].fails, gate)
    for timing in timings:
        reason = f"a slowdown above {threshold} is neither shown nor ruled out"
        if timing.high is None:
            reason, remedy = ONE_LAUNCH
        elif timing.launches_needed:
            remedy = settled_by(needed, rows)
        elif drift:
            enough = math.ceil(100 * max((each.high or 1) - 1 for each in timings))
            remedy = f"Use `run --baseline`, which has no drift, or allow --threshold {enough}%."
        else:
            more = "Raise --time" if any(row.stopped for row in rows) else "Add --launches"
            remedy = f"{more} on a quieter machine, or raise --threshold."
        yield could_not_tell(
            timing.row, "latency", reason, remedy, unsettled[timing.row].fails, gate
        )


def unmeasured(
    rows: Sequence[Row], olds: Mapping[str, Row], gate: GateConfig
) -> Iterator[CouldNotTell]:
    """Of the new `rows`, those that were only built, and workloads where no twins both ran.

    `olds` are their twins, by the new row's id.
    """
    aspect = next((each for each in ("latency", "memory") if gate.covers(each)), None)
    for workload, own in _usable_by_workload(rows).items():
        pairs = [(row, olds[row.id]) for row in own if row.id in olds]
        measured = any(new.launches and old.launches for new, old in pairs)
        built = [new for new, old in pairs if "built" in (new.status, old.status)]
        required = "latency" in gate.typed and not measured
        reason, remedy = "no row ran for both models", "Name a backend that runs both, with -b."
        if not measured and any(new.ran and old.ran for new, old in pairs):
            reason, remedy = "an emulated host has no times", "Add --fail-on outputs,status,size."
        if aspect and built:
            yield from (could_not_tell(r.id, aspect, *NEVER_RAN, required, gate) for r in built)
        elif aspect and not measured:
            yield could_not_tell(workload, aspect, reason, remedy, required, gate)
        sized = any(None not in (new.artifact_mb, old.artifact_mb) for new, old in pairs)
        if not aspect and gate.covers("size") and not sized:
            yield could_not_tell(workload, "size", reason, remedy, False, gate)


def unverified(rows: Sequence[Row], gate: GateConfig, every_row: bool) -> Iterator[CouldNotTell]:
    """Where the rows' own checks are all the evidence: of `every_row`, or of one a workload."""
    for own in _usable_by_workload(rows).values() if gate.covers("outputs") else ():
        verified = any(row.status == "ok" for row in own)
        required = "outputs" in gate.typed and not verified
        for row in (row for row in own if row.status != "ok" and (every_row or not verified)):
            said = row.problem or "they were not verified", ""
            reason, remedy = NEVER_RAN if row.status == "built" else said
            yield could_not_tell(row.id, "outputs", reason, remedy, required, gate)


def nothing_usable(
    subject: str | None, reason: str, required: bool, gate: GateConfig
) -> CouldNotTell:
    remedy = "Mend what the rows report, or name another backend with -b."
    return could_not_tell(subject, "any", reason, remedy, required, gate)


def _usable_by_workload(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """By `model/workload`."""
    found: dict[str, list[Row]] = {}
    for row in (row for row in rows if row.status in USABLE):
        found.setdefault(f"{row.model}/{row.workload}", []).append(row)
    return found
