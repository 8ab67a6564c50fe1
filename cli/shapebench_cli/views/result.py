"""A result in the terminal, and in the files that were asked for."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from typer import Exit

from shapebench.errors import EXIT_INTERNAL, Error
from shapebench.findings.rows import InternalFault
from shapebench.results.closing import conclusion, condensed
from shapebench.results.document import Changes, Document, Interrupted, Result, is_unsettled
from shapebench.results.formats.html.page import html
from shapebench.results.section import Section
from shapebench.results.suite import is_suite, parts_of, summary
from shapebench.results.table import keeps, sections, why_absent
from shapebench.results.wording import Listing, aspect_of
from shapebench_cli.views.console import (
    check_destination,
    emit,
    grid,
    say,
    show_command,
    show_lines,
)
from shapebench_cli.views.progress import steps
from shapebench_cli.views.table import STYLES, table_lines

INDENT = "  "
MOST_COMMANDS = 3
FIGURES = ("latency", "memory", "size")
"""A change in these that fails nothing needs `-v`."""
OUTCOMES = {"passed": "bold green", "could_not_tell": "bold yellow", "failed": "bold red"}
READ = ("model", "baseline", "workload", "file", "prompts")


def measure_and_show(task: Callable[..., Result], flags: Mapping[str, Any]) -> None:
    """All that a measuring command does around its task, whose keywords the other flags are."""
    keywords = dict(flags)
    json, page, verbose = (keywords.pop(name) for name in ("json", "html", "verbose"))
    variants = [text.partition("=")[2] for text in keywords.get("variant") or ()]
    sources = [*map(keywords.get, READ), *(keywords.get("inputs") or ()), *variants]
    reports = [Path(each).resolve() for each in (json, page) if each]
    if (saved := keywords.get("save_model")) and Path(saved).expanduser().resolve() in reports:
        raise Error(f"{saved} is named for both the model and a report", "Give each its own file.")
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
    of_suite = is_suite(result)
    for part in (parts_of(result) if tables else ()) if of_suite else [result]:
        for number, section in enumerate(sections(part, verbose)):
            if number:
                print()
            _show_section(section, verbose, explain=verbose or bool(part.failures))
        _show_closing(part, verbose, apart=verbose or len(part.workloads) > 1)
        _show_commands(part, verbose)
        if of_suite:
            print()
    if of_suite:
        _show_listing(summary(result))
        warnings = [] if tables else result.warnings
        _show_closing(
            Document(failures=result.failures, warnings=warnings, findings=result.findings), verbose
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
    _show_closing(changes, verbose=True)
    _show_conclusion(changes)


def _show_section(section: Section, verbose: bool, explain: bool) -> None:
    """Without `explain`, backends that are not installed are only named."""
    shown = list if verbose else section.essential
    missing = [row for row in section.absent if row.status == "unavailable" and not explain]

    say("   ".join(section.title), "bold")
    for line in shown(section.about):
        say(line, indent=INDENT)
    if verbose:
        print()
    show_lines(table_lines(section, verbose))
    hints = [section.legend]
    if missing:
        hints.append(f"unavailable: {', '.join(dict.fromkeys(row.backend for row in missing))}")
    if not verbose and (missing or section.minor):
        hints.append("-v says more")
    for line in filter(None, ["   ".join(filter(None, hints)), *section.keys]):
        say(line, "dim", INDENT)
    for row in (row for row in section.absent if row not in missing):
        say(why_absent(row), STYLES.get(row.status, ""), INDENT)
        for line in (row.log or "").splitlines() if verbose else ():
            say(INDENT + line, "dim", INDENT)
    for listing in section.listings:
        print()
        _show_listing(listing)
    advice, footnotes = shown(section.advice), shown(section.footnotes)
    if advice or footnotes:
        print()
    for number, line in enumerate(advice):
        say(line, "" if number else "bold", INDENT)
    for line in footnotes:
        say(line, "dim" if line in section.minor else "", INDENT)


def _show_listing(listing: Listing) -> None:
    say(listing.title, "bold")
    grid(listing.headers, listing.lines, listing.numeric)
    for note in listing.notes:
        say(note, "dim", INDENT)


def _show_closing(document: Document, verbose: bool, apart: bool = True) -> None:
    minor = None if verbose else False
    notes, warnings = condensed(document, "note", minor), condensed(document, "warning", minor)
    shown = [c for c in document.changes if verbose or c.fails or c.aspect not in FIGURES]
    if shown or document.failures or (apart and (notes or warnings)):
        print()
    for subject, changes in groupby(shown, lambda change: change.subject):
        say(subject, indent=INDENT)
        for change in changes:
            mark = "?" if is_unsettled(change) else "✗" if change.fails else " "
            line = f"{mark} {aspect_of(change):9} {change.text}"
            say(line, "red" if change.fails else "", " " * 12)
    if shown:
        print()
    for note in notes:
        say(note, indent=INDENT)
    for warning in warnings:
        say(f"warning: {warning}", "yellow", INDENT)
    for failure in condensed(document, "failure"):
        say(f"failed: {failure}", "bold red", INDENT)


def _show_commands(result: Result, verbose: bool) -> None:
    commands = keeps(result)
    shown = commands if verbose else commands[:MOST_COMMANDS]
    if commands and (verbose or len(result.workloads) > 1):
        print()
    if hidden := len(commands) - len(shown):
        say(f"-v has {hidden} more of these commands.", "dim")
    for words, command in shown:
        say(words, indent=INDENT)
        show_command(command)


def _show_conclusion(document: Document) -> None:
    if said := conclusion(document):
        say(said, OUTCOMES[document.outcome])
