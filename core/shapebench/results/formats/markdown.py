"""For a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from shapebench.files import printable
from shapebench.results.closing import conclusion, condensed
from shapebench.results.document import Document, Result
from shapebench.results.suite import parts_of, summary
from shapebench.results.table import Section, sections, why_absent
from shapebench.results.wording import Listing, changes_listing

# Not only markup: GitHub also makes links of `@name`, `#12`, `www.` and `://`, and emoji of `:x:`.
SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$!#@:]|(?<=www)\.|^[-+=]|(?<=^\d)[.)]", re.IGNORECASE)
LINKS = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//|[\w+-]+:)|(?<=www)(?=\.)", re.IGNORECASE)
JOINER = "\u2060"


def markdown(results: Sequence[Result]) -> str:
    blocks: list[str] = []
    for result in results:
        blocks += _listing(summary(result)) if result.jobs else ()
        blocks += [_conclusion(result)] if result.jobs else ()
        for part in parts_of(result):
            for section in sections(part):
                blocks += _section(section)
            blocks += _closing(part)
        blocks += () if result.jobs else [_conclusion(result)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def changes_markdown(changes: Document) -> str:
    return "\n\n".join(filter(None, [*_closing(changes), _conclusion(changes)])) + "\n"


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


def _section(section: Section) -> Iterator[str]:
    columns = section.columns
    yield f"### {plain(' · '.join(section.title))}"
    yield plain(" ".join(section.about))
    cells = [[column.cell(row) for column in columns] for row in section.rows]
    yield _table([[c.title for c in columns], *cells], [c.numeric for c in columns])
    if section.advice:
        yield f"**{plain(section.advice[0])}** {plain(' '.join(section.advice[1:]))}".strip()
    yield _bullets([*map(why_absent, section.absent), *section.keys, *section.footnotes])
    for listing in section.listings:
        yield from _listing(listing)


def _listing(listing: Listing) -> Iterator[str]:
    yield f"#### {plain(listing.title)}"
    numeric = [place in listing.numeric for place in range(len(listing.headers))]
    yield _table([listing.headers, *listing.lines], numeric)
    yield _bullets(listing.notes)


def _closing(document: Document) -> Iterator[str]:
    changes = changes_listing(document.changes)
    yield _table([changes.headers, *changes.lines], [False] * len(changes.headers))
    yield _bullets(document.notes)
    yield _bullets(condensed(document, "warning"), "**Warning:** ")
    yield _bullets(condensed(document, "failure"), "**Failed:** ")


def _conclusion(document: Document) -> str:
    return f"**{plain(said)}**" if (said := conclusion(document)) else ""
