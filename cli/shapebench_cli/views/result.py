"""A result in the terminal."""

from itertools import groupby

from shapebench.results.document import Changes, Document, Result, Row
from shapebench.results.table import Section, sections, why_absent
from shapebench_cli.views.console import emit, grid, say

INDENT = "  "
STYLES = {"mismatch": "red", "unverified": "yellow", "failed": "red"}


def deliver(result: Result, json: str | None, verbose: bool) -> None:
    """Each of the two is attempted, whatever becomes of the other."""
    try:
        if json:
            emit(json, result.to_json())
    finally:
        if json != "-":
            show(result, verbose)


def show(result: Result, verbose: bool = False) -> None:
    for number, section in enumerate(sections(result, verbose)):
        if number:
            print()
        _show_section(section, verbose)
    _show_closing(result)


def show_changes(changes: Changes) -> None:
    say(f"{changes.old} → {changes.new}", "bold")
    _show_closing(changes)


def _show_section(section: Section, verbose: bool) -> None:
    def style(row: Row) -> str:
        return STYLES.get(row.status, "bold" if row.id in section.chosen else "")

    say(section.title, "bold")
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
    for lines, style_of_first in ((section.advice, "bold"), (section.footnotes, "dim")):
        if lines:
            print()
        for number, line in enumerate(lines):
            say(line, "" if number and lines is section.advice else style_of_first, INDENT)


def _show_closing(document: Document) -> None:
    if document.changes or document.notes or document.warnings or document.failures:
        print()
    for subject, changes in groupby(document.changes, lambda change: change.subject):
        say(subject, indent=INDENT)
        for change in changes:
            aspect = "latency" if change.aspect == "inconclusive" else change.aspect
            line = f"{'✗' if change.fails else ' '} {aspect:9} {change.text}"
            say(line, "red" if change.fails else "", " " * 12)
    if document.changes:
        print()
    for note in document.notes:
        say(note, indent=INDENT)
    for warning in document.warnings:
        say(f"warning: {warning}", "yellow", INDENT)
    for failure in document.failures:
        say(f"failed: {failure}", "bold red", INDENT)
    if document.changes and not document.failures:
        say("The gate passes.", "bold green")
