"""What a command's findings come to."""

from collections.abc import Collection, Iterable
from typing import Literal

from shapebench.findings.finding import FindingRecord
from shapebench.findings.gate import CouldNotTell
from shapebench.findings.precision import NothingJudged, QualityUnverified
from shapebench.findings.timing import RunInterrupted

Outcome = Literal["passed", "could_not_tell", "failed"]

UNDECIDED = {
    each.kind() for each in (CouldNotTell, NothingJudged, QualityUnverified, RunInterrupted)
}
"""The kinds that report a lack of evidence, whether or not the command exits with 1 for it."""


def outcome_of(found: Collection[FindingRecord]) -> Outcome:
    if any(each.level == "failure" and each.kind not in UNDECIDED for each in found):
        return "failed"
    return "could_not_tell" if any(each.kind in UNDECIDED for each in found) else "passed"


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    order: list[Outcome] = ["passed", "could_not_tell", "failed"]
    return max(outcomes, key=order.index)
