"""A page that needs nothing else: no network, and no file beside it."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from shapebench.errors import Error, listing
from shapebench.results.closing import conclusion, condensed
from shapebench.results.document import Result, read_json
from shapebench.results.formats.html import figures
from shapebench.results.formats.html.markup import document, tag
from shapebench.results.section import Section
from shapebench.results.suite import across_hosts, parts_of, summary
from shapebench.results.table import keeps, sections, why_absent
from shapebench.results.wording import Listing, changes_listing

ASSETS = ("style.css", "sort.js")


def html_of_files(paths: Sequence[Path]) -> str:
    """Each is a result, or what `inspect --json` wrote."""
    documents = {path: read_json(path) for path in paths}
    inspections = [each for each in documents.values() if "operators" in each]
    results = [Result.read(path) for path, each in documents.items() if "operators" not in each]
    try:
        return html(results, inspections)
    except (KeyError, TypeError, AttributeError) as error:
        raise Error(f"{listing(map(str, paths))}: incomplete", "Write it again.") from error


def html(results: Sequence[Result], inspections: Sequence[Mapping[str, Any]] = ()) -> str:
    parts = [part for result in results for part in parts_of(result)]
    names = [part.rows[0].model for part in parts] + [str(each["model"]) for each in inspections]
    colours = figures.backend_colours(parts)
    style, script = (resources.files(__package__).joinpath(n).read_text("utf-8") for n in ASSETS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"shapebench: {', '.join(dict.fromkeys(names))}"),
        tag("style", style),
    )
    body = tag(
        "body",
        (tag("article", _suite(result)) for result in results if result.jobs),
        (tag("article", _result(part, colours)) for part in parts),
        (tag("article", _inspection(each)) for each in inspections),
        tag("script", script),
    )
    return document(tag("html", head, body, lang="en"))


def _suite(result: Result) -> Iterator[Element | None]:
    if label := across_hosts(result):
        yield tag("h1", label)
        for section in sections(result):
            yield from (tag("h2", section.title[1]), _rows(section))
    else:
        yield from _listing(summary(result), "h1")
    yield _conclusion(result)


def _conclusion(result: Result) -> Element | None:
    said = conclusion(result)
    return tag("p", tag("strong", said), class_=result.outcome) if said else None


def _result(result: Result, colours: figures.Colours) -> Iterator[Element | None]:
    yield tag("h1", result.models[0].id if result.models else result.rows[0].model)
    machines = "; ".join(f"{host.cpu}, {host.cores} cores" for host in result.hosts)
    versions = dict.fromkeys(f"{row.backend} {row.version}" for row in result.rows if row.version)
    yield tag("p", " · ".join([machines, *versions, result.created[:10]]), class_="quiet")
    yield None if result.jobs else _conclusion(result)
    yield _list(condensed(result, "failure"), "failure")
    yield figures.sweep_figure(result, colours)
    for section in sections(result):
        yield tag("section", _section(result, section, colours))
    if result.changes:
        yield from _listing(changes_listing(result.changes))
    yield _list(condensed(result, "warning"), "warning")
    yield _list(result.notes, "quiet")
    for words, command in keeps(result):
        yield from (tag("p", words), tag("pre", command))


def _section(
    result: Result, section: Section, colours: figures.Colours
) -> Iterator[Element | None]:
    yield tag("h2", " · ".join(section.title[1:]))
    if section.advice:
        text, *details = section.advice
        yield tag("div", tag("strong", text), (tag("p", each) for each in details), class_="advice")
    yield tag("p", " ".join(section.about), class_="quiet")
    yield _rows(section)
    yield _list(
        [
            *map(why_absent, section.absent),
            *section.keys,
            *filter(None, [section.legend]),
            *section.footnotes,
        ],
        "quiet",
    )
    timed = [row for row in section.rows if row.latency_ms]
    yield from figures.workload_figures(result, timed, colours)
    for each in section.listings:
        yield from _listing(each)


def _rows(section: Section) -> Element | None:
    if not section.rows:
        return None
    return _table(
        [column.title for column in section.columns],
        [[column.cell(row) for column in section.columns] for row in section.rows],
        [place for place, column in enumerate(section.columns) if column.numeric],
        [row.status + " chosen" * (row.id in section.chosen) for row in section.rows],
    )


def _inspection(found: Mapping[str, Any]) -> Iterator[Element | None]:
    yield tag("h1", str(found["model"]))
    fixed = found["fixed"] or {}
    if fixed.get("memory"):
        yield figures.memory_plan_figure(fixed["memory"])
    else:
        yield tag("p", "There is no memory plan, as not every size is known.")
    before, after = found["operators"], fixed.get("operators")
    lines = [
        [name, str(before.get(name, 0)), str(after.get(name, 0)) if after else "-"]
        for name in {**before, **(after or {})}
    ]
    yield from _listing(Listing("Operators", ["operator", "before", "fixed"], lines, {1, 2}))


def _listing(table: Listing, heading: str = "h3") -> Iterator[Element | None]:
    yield tag(heading, table.title)
    yield _table(table.headers, table.lines, table.numeric)
    yield _list(table.notes, "quiet")


def _table(
    headers: Sequence[str],
    lines: Sequence[Sequence[str]],
    numeric: Collection[int],
    classes: Sequence[str] = (),
) -> Element:
    def cells(name: str, contents: Iterable[Element | str]) -> Iterator[Element]:
        for place, content in enumerate(contents):
            yield tag(name, content, class_="number" if place in numeric else None)

    buttons = (
        tag("button", " ".join(header.replace("-\n", "").split()) or "name") for header in headers
    )
    rows = (
        tag("tr", cells("td", line), class_=classes[place] if classes else None)
        for place, line in enumerate(lines)
    )
    table = tag("table", tag("thead", tag("tr", cells("th", buttons))), tag("tbody", rows))
    return tag("div", table, class_="scroll")


def _list(lines: Sequence[str], kind: str) -> Element | None:
    return tag("ul", (tag("li", line) for line in lines), class_=kind) if lines else None
