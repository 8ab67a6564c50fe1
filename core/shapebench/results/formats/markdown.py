"""For a comment on a pull request: the verdict first, and the details folded."""

import re
from collections.abc import Iterable, Iterator, Sequence

from shapebench.files import printable
from shapebench.results.closing import conclusion, condensed
from shapebench.results.document import Document, Result
from shapebench.results.section import Section
from shapebench.results.suite import is_suite, parts_of, summary
from shapebench.results.table import keeps, sections, why_absent
from shapebench.results.wording import Listing, changes_listing

# Not only markup: GitHub also makes links of `@name`, `#12`, `www.` and `://`, and emoji of `:x:`.
SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$!#@:]|(?<=www)\.|^[-+=]|(?<=^\d)[.)]", re.IGNORECASE)
LINKS = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//|[\w+-]+:)|(?<=www)(?=\.)", re.IGNORECASE)
JOINER = "\u2060"


def markdown(results: Sequence[Result]) -> str:
    return _joined(block for result in results for block in _result(result)) + "\n"


def changes_markdown(changes: Document) -> str:
    details = _folded("Details", _details(changes))
    return _joined([_conclusion(changes), *_alerts(changes), details]) + "\n"


def plain(text: str) -> str:
    unlinked = LINKS.sub(JOINER, " ".join(text.split()))
    return SPECIAL.sub(_escaped, printable(unlinked))


def _escaped(found: re.Match[str]) -> str:
    return {"<": "&lt;", ">": "&gt;", ":": ":", "@": "@"}.get(found[0], "\\" + found[0])


def _table(lines: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    header, *body = ([plain(cell) for cell in line] for line in lines)
    rule = ["---:" if right else ":---" for right in numeric]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body]) if body else ""


def _bullets(lines: Sequence[str], lead: str = "") -> str:
    return "\n".join(f"- {lead}{plain(line)}" for line in lines)


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def _folded(title: str, blocks: Iterable[str]) -> str:
    """The title is HTML, and so never holds a user's text."""
    body = _joined(blocks)
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""


def _result(result: Result) -> Iterator[str]:
    yield _conclusion(result)
    if is_suite(result):
        yield from _alerts(result)[:2]  # Its notes would bury the summary.
        yield from _listing(summary(result))
        yield _folded("Each model", (b for part in parts_of(result) for b in _model(part)))
    else:
        yield from _model(result)


def _model(result: Result) -> Iterator[str]:
    found = sections(result)
    failures, *doubts = _alerts(result)
    yield failures
    for section in found:
        yield from _answer(section)
    yield from doubts
    for words, command in keeps(result):
        yield plain(words)
        yield f"    {printable(command)}"  # Nothing in it can end an indented block.
    details = [block for section in found for block in _background(section, len(found) > 1)]
    yield _folded("Details", [*details, *_details(result)])


def _answer(section: Section) -> Iterator[str]:
    columns = [column for column in section.columns if not column.minor]
    yield f"### {plain(' · '.join(section.title))}"
    if advice := section.essential(section.advice):
        yield f"**{plain(advice[0])}** {plain(' '.join(advice[1:]))}".strip()
    cells = [[column.cell(row) for column in columns] for row in section.rows]
    yield _table(
        [[c.title.replace("-\n", "") for c in columns], *cells], [c.numeric for c in columns]
    )
    yield plain(section.legend.replace("   ", " · "))
    absent = [why_absent(row) for row in section.absent if row.status != "unavailable"]
    yield _bullets(
        [*absent, *section.keys, *section.essential([*section.about, *section.footnotes])]
    )
    for listing in section.listings:
        yield from _listing(listing)


def _background(section: Section, titled: bool) -> Iterator[str]:
    sentences = [*section.about, *section.advice, *section.footnotes]
    lines = [each for each in sentences if each in section.minor]
    lines += [why_absent(row) for row in section.absent if row.status == "unavailable"]
    if lines and titled:
        yield f"#### {plain(' · '.join(section.title[1:]))}"
    yield _bullets(lines)


def _listing(listing: Listing) -> Iterator[str]:
    yield f"#### {plain(listing.title)}"
    numeric = [place in listing.numeric for place in range(len(listing.headers))]
    yield _table([listing.headers, *listing.lines], numeric)
    yield _bullets(listing.notes)


def _alerts(document: Document) -> list[str]:
    """Its failures, then the warnings and the notes that could change the verdict."""
    return [
        _bullets(condensed(document, "failure"), "**Failed:** "),
        _bullets(condensed(document, "warning", minor=False), "**Warning:** "),
        _bullets(condensed(document, "note", minor=False)),
    ]


def _details(document: Document) -> Iterator[str]:
    changes = changes_listing(document.changes)
    yield _table([changes.headers, *changes.lines], [False] * len(changes.headers))
    yield _bullets(condensed(document, "warning", minor=True), "**Warning:** ")
    yield _bullets(condensed(document, "note", minor=True))


def _conclusion(document: Document) -> str:
    return f"**{plain(said)}**" if (said := conclusion(document)) else ""
