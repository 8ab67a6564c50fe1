"""Parting lines into cells, where a quote may enclose a cell or be part of its text.

Logs are written by CSV libraries, which quote, and by joining strings, which does not. A reading
stands if it gives a row that fits the header. If two do, and they differ, the file is refused.
"""

import csv
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shapebench.errors import Error
from shapebench.findings.finding import Finding
from shapebench.findings.inputs import QuotedRows
from shapebench.inputs.log_columns import Schema

_REMEDY = "Remove the column of text, or write the log as JSON Lines."


def split(line: str, delimiter: str) -> tuple[list[str], bool]:
    """A line's cells by the rules of CSV, and whether it closes its quotes."""
    reader = csv.reader((line, ""), delimiter=delimiter, skipinitialspace=True)
    try:
        return next(reader), reader.line_num == 1
    except csv.Error:  # A cell beyond the module's limit.
        return [], False


@dataclass(frozen=True)
class Layout:
    """A header, and so what a row looks like."""

    path: Path
    line: int
    text: str
    delimiter: str
    header: list[str]
    matched: list[str | None]
    schema: Schema

    @cached_property
    def places(self) -> list[int]:
        return [place for place, name in enumerate(self.matched) if name]

    def where(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def pick(self, cells: Sequence[str]) -> tuple[str, ...]:
        return tuple([cells[place] if place < len(cells) else "" for place in self.places])

    def values(self, cells: Sequence[str]) -> tuple[tuple[int, ...], ...] | None:
        """What these cells say, if they make a row."""
        picked = self.pick(cells)
        if "".join(cells[len(self.header) :]).strip() or any(c.count('"') % 2 for c in picked):
            return None
        named = zip(filter(None, self.matched), picked, strict=True)
        try:
            return tuple(self.schema.parse(name, cell, self.delimiter) for name, cell in named)
        except ValueError:
            return None

    def resembles_a_row(self, line: str) -> bool:
        """Whether a line could be a row by itself, were there delimiters in its text too."""
        cells, width = line.split(self.delimiter), len(self.header)
        if len(cells) < min(2, width):
            return False
        if self.values(split(line, self.delimiter)[0]) is not None:
            return True
        rest = iter(cells)
        for name in self.matched[: self.places[-1] + 1]:
            # Each column takes a cell, and a wanted one may pass over text to find its own.
            candidates = itertools.islice(rest, 1) if name and name == self.matched[0] else rest
            if not any(not name or self._parses(name, cell) for cell in candidates):
                return False
        return True

    def _parses(self, name: str, cell: str) -> bool:
        try:
            self.schema.parse(name, cell, self.delimiter)
        except ValueError:
            return False
        return True


class Splitter:
    """Gives each record's first line, by number and as text, and its cells."""

    def __init__(self, lines: Iterable[str], layout: Layout, notices: list[Finding]) -> None:
        self._lines, self._layout, self._notices = iter(lines), layout, notices
        self._ahead: deque[str] = deque()

    def __iter__(self) -> Iterator[tuple[int, str, list[str]]]:
        number, delimiter = self._layout.line + 1, self._layout.delimiter
        ahead, lines = self._ahead, self._lines
        while (line := ahead.popleft() if ahead else next(lines, None)) is not None:
            if '"' in line:
                cells, span = self._with_quotes(number, line)
            else:
                cells, span = line.rstrip("\r\n").split(delimiter), 1
            yield number, line, cells
            number += span

    def _with_quotes(self, number: int, line: str) -> tuple[list[str], int]:
        layout = self._layout
        quoted, closed = split(line, layout.delimiter)
        if closed and len(quoted) == len(layout.header):
            return quoted, 1
        if not closed and (record := self._over_lines(number, line)):
            return record
        literal = line.rstrip("\r\n").split(layout.delimiter)
        as_quoted, as_literal = layout.values(quoted), layout.values(literal)
        if as_quoted is None:
            fits = as_literal is not None or len(literal) == len(layout.header) or not quoted
            return literal if fits else quoted, 1
        if as_literal not in (None, as_quoted):
            raise Error(f"{layout.where(number)}: its quotes can be read in two ways", _REMEDY)
        return quoted, 1

    def _over_lines(self, number: int, line: str) -> tuple[list[str], int] | None:
        """The record whose quote this line leaves open, unless that quote is a stray."""
        layout = self._layout
        lines = itertools.chain([line], self._look_ahead())
        reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            return None
        spanned = [line, *itertools.islice(self._ahead, reader.line_num - 1)]
        alike = [layout.resembles_a_row(each) for each in spanned if each.strip()]
        # The record accounts for one line that looks like a row. More may have been swallowed.
        swallows = (alike[0] and alike[-1]) or 2 * (sum(alike) - 1) > len(alike) - 1
        if swallows and layout.values(cells) is None:
            return None
        last = number + len(spanned) - 1
        if swallows:
            cause = f"a quote runs to line {last}, over lines that may be rows or one cell's text"
            raise Error(f"{layout.where(number)}: {cause}", _REMEDY)
        if sum(alike) > 1 and not self._notices:
            self._notices.append(QuotedRows(layout.path.name, number, last))
        for _ in spanned[1:]:
            self._ahead.popleft()
        return cells, len(spanned)

    def _look_ahead(self) -> Iterator[str]:
        """The lines to come, which stay to be read, as far as one record could reach."""
        quotes = 0
        for place in itertools.count():
            if place == len(self._ahead):
                self._ahead.extend(itertools.islice(self._lines, 1))
            if place == len(self._ahead) or quotes > 2 * len(self._layout.header):
                return
            quotes += '"' in self._ahead[place].replace('""', "")
            yield self._ahead[place]
