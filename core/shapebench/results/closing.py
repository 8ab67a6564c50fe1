"""How every report ends: its failures and warnings, and the outcome in a sentence."""

from shapebench.findings.finding import Level
from shapebench.findings.gate import CouldNotTell, OverLatencyLimit, WithinLimits
from shapebench.findings.graph import NodeCrashed, OpsetUpgraded, RoundingDropped
from shapebench.findings.inputs import DefaultSizes
from shapebench.findings.outcome import Outcome
from shapebench.findings.threads import BestThreads
from shapebench.findings.timing import MachineDrift, Sensitivity
from shapebench.results.document import SENTENCES, Changes, Document, Result
from shapebench.results.suite import is_suite

WORDS: dict[Outcome, str] = {
    "passed": "passes",
    "could_not_tell": "could not tell",
    "failed": "fails",
}

MINOR = {
    each.kind()
    for each in (
        DefaultSizes,  # The heading has them.
        MachineDrift,  # The ratios allow for it.
        NodeCrashed,
        OpsetUpgraded,
        RoundingDropped,
        Sensitivity,  # Each row has its interval.
    )
}
"""The kinds that cannot change the answer. Any other, a new one too, is part of it."""
UNPAIRED = {each.kind() for each in (BestThreads, OverLatencyLimit, WithinLimits)}
"""These rest on milliseconds and not on paired ratios, so beside them drift is not minor."""


def condensed(document: Document, level: Level, minor: bool | None = None) -> list[str]:
    """Its sentences, where what could not be told of several rows alike is said once.

    `minor` chooses only those that cannot change the answer, or only the others.
    """
    unpaired = any(each.kind in UNPAIRED for each in document.findings)
    kinds = MINOR - {MachineDrift.kind()} if unpaired else MINOR
    of_minor = {each.text for each in document.findings if each.kind in kinds}
    kind = CouldNotTell.kind()
    subjects = {each.text: each.subject for each in document.findings if each.kind == kind}
    alike: dict[str, list[str]] = {}
    for text in getattr(document, SENTENCES[level]):
        if minor not in (None, text in of_minor):
            continue
        subject = subjects.get(text)
        alike.setdefault(text.removeprefix(f"{subject}: ") if subject else text, []).append(text)
    return [
        f"{subjects[first]} and {len(more)} more: {said}" if more and subjects.get(first) else first
        for said, (first, *more) in alike.items()
    ]


def conclusion(document: Document) -> str:
    """Empty if the sentences say all that there is. A suite has one, and its parts have none."""
    explained = any(each.kind == CouldNotTell.kind() for each in document.findings)
    unexplained = document.outcome == "could_not_tell" and not explained
    if isinstance(document, Result) and is_suite(document):
        judge = "suite"
    elif document.changes or isinstance(document, Changes):
        judge = "gate"
    elif unexplained:
        judge = "run"
    else:
        return ""
    remedy = " Run it again, to the end, to see what would settle it."
    return f"The {judge} {WORDS[document.outcome]}." + remedy * (
        unexplained and not document.failures
    )
