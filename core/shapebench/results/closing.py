"""How every report ends: its failures and warnings, and the outcome in a sentence."""

from shapebench.findings.finding import Level
from shapebench.findings.gate import CouldNotTell
from shapebench.findings.outcome import Outcome
from shapebench.results.document import SENTENCES, Changes, Document, Result

WORDS: dict[Outcome, str] = {
    "passed": "passes",
    "could_not_tell": "could not tell",
    "failed": "fails",
}


def condensed(document: Document, level: Level) -> list[str]:
    """Its sentences, where what could not be told of several rows alike is said once."""
    kind = CouldNotTell.kind()
    subjects = {each.text: each.subject for each in document.findings if each.kind == kind}
    alike: dict[str, list[str]] = {}
    for text in getattr(document, SENTENCES[level]):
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
    if isinstance(document, Result) and document.jobs:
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
