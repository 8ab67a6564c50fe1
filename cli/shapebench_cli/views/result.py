"""A result in the terminal, and in the files that were asked for."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

from typer import Exit

from shapebench.errors import EXIT_INTERNAL, Error
from shapebench.findings.rows import InternalFault
from shapebench.results.closing import conclusion, condensed
from shapebench.results.document import Changes, Document, Interrupted, Result, Row, is_unsettled
from shapebench.results.formats.html.page import html
from shapebench.results.suite import parts_of, summary
from shapebench.results.table import Section, sections, why_absent
from shapebench.results.wording import Listing, aspect_of
from shapebench_cli.views.console import check_destination, emit, grid, say, steps

INDENT = "  "
STYLES = {"mismatch": "red", "unverified": "yellow", "failed": "red"}
OUTCOMES = {"passed": "bold green", "could_not_tell": "bold yellow", "failed": "bold red"}
READ = ("model", "baseline", "workload", "file")


def measure_and_show(task: Callable[..., Result], flags: Mapping[str, Any]) -> None:
    """All that a measuring command does around its task, whose keywords the other flags are."""
    keywords = dict(flags)
    json, page, verbose = (keywords.pop(name) for name in ("json", "html", "verbose"))
    variants = [text.partition("=")[2] for text in keywords.get("variant") or ()]
    sources = [*map(keywords.get, READ), *(keywords.get("inputs") or ()), *variants]
    check_destination(json, *sources)
    check_destination(page, *sources, json)
    try:
        with steps() as progress:
            result = task(**keywords, progress=progress)
    except Interrupted as interrupt:
        _deliver(interrupt.result, json, page, verbose)
        raise
    _deliver(result, json, page, verbose)
    if any(each.kind == InternalFault.kind() for each in result.findings):
        raise Exit(EXIT_INTERNAL)
    raise Exit(1 if result.failures else 0)


def show(result: Result, verbose: bool = False, tables: bool = True) -> None:
    """Without `tables`, a suite gets only its summary."""
    for part in parts_of(result) if tables or not result.jobs else ():
        for number, section in enumerate(sections(part, verbose)):
            if number:
                print()
            _show_section(section, verbose)
        _show_closing(part)
        if result.jobs:
            print()
    if result.jobs:
        _show_listing(summary(result))
        warnings = [] if tables else result.warnings
        _show_closing(
            Document(failures=result.failures, warnings=warnings, findings=result.findings)
        )
    _show_conclusion(result)


def _deliver(result: Result, json: str | None, page: str | None, verbose: bool) -> None:
    """Each is attempted, whatever becomes of the others."""
    with contextlib.ExitStack() as each:
        if page:
            each.callback(lambda: emit(page, html([result])))
        if "-" not in (json, page):
            each.callback(show, result, verbose, tables=verbose)
        if json:
            each.callback(_save, result, json)


def _save(result: Result, json: str) -> None:
    try:
        emit(json, result.to_json())
    except Error as error:
        with contextlib.suppress(OSError):
            with tempfile.NamedTemporaryFile(
                prefix="result-", suffix=".json", delete=False
            ) as spare:
                spare.write(result.to_json().encode())
            raise Error(error.cause, f"The result is in {spare.name} instead.") from error
        raise


def show_changes(changes: Changes) -> None:
    say(f"{changes.old} → {changes.new}", "bold")
    _show_closing(changes)
    _show_conclusion(changes)


def _show_section(section: Section, verbose: bool) -> None:
    def style(row: Row) -> str:
        return STYLES.get(row.status, "bold" if row.id in section.chosen else "")

    say("   ".join(section.title), "bold")
    for line in section.about:
        say(line)
    print()
    if section.rows:
        grid(
            [column.title for column in section.columns],
            [[column.cell(row) for column in section.columns] for row in section.rows],
            {place for place, column in enumerate(section.columns) if column.numeric},
            [style(row) for row in section.rows],
        )
    for row in section.absent:
        say(why_absent(row), STYLES.get(row.status, ""), INDENT)
        for line in (row.log or "").splitlines() if verbose else ():
            say(INDENT + line, "dim", INDENT)
    for listing in section.listings:
        print()
        _show_listing(listing)
    footnotes = [*section.keys, *section.footnotes]
    for lines, style_of_first in ((section.advice, "bold"), (footnotes, "dim")):
        if lines:
            print()
        for number, line in enumerate(lines):
            say(line, "" if number and lines is section.advice else style_of_first, INDENT)


def _show_listing(listing: Listing) -> None:
    say(listing.title, "bold")
    grid(listing.headers, listing.lines, listing.numeric)
    for note in listing.notes:
        say(note, "dim", INDENT)


def _show_closing(document: Document) -> None:
    if document.changes or document.notes or document.warnings or document.failures:
        print()
    for subject, changes in groupby(document.changes, lambda change: change.subject):
        say(subject, indent=INDENT)
        for change in changes:
            mark = "?" if is_unsettled(change) else "✗" if change.fails else " "
            line = f"{mark} {aspect_of(change):9} {change.text}"
            say(line, "red" if change.fails else "", " " * 12)
    if document.changes:
        print()
    for note in document.notes:
        say(note, indent=INDENT)
    for warning in condensed(document, "warning"):
        say(f"warning: {warning}", "yellow", INDENT)
    for failure in condensed(document, "failure"):
        say(f"failed: {failure}", "bold red", INDENT)


def _show_conclusion(document: Document) -> None:
    if said := conclusion(document):
        say(said, OUTCOMES[document.outcome])
