"""Streaming the rows of a CSV or JSON Lines file, however it was saved."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from shapebench.errors import Error, listing

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SAMPLE_BYTES = 4096
DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 100
LONGEST_LINE = 2**20

Row = tuple[int, tuple[str, ...]]
"""A line's number, and its cell for each column."""


@dataclass
class Records:
    columns: list[str]
    """The wanted names that the file has."""
    ignored: list[str]
    rows: Iterator[Row]
    delimiter: str = ""
    places: list[int] = field(default_factory=list)


def open_text(path: Path) -> TextIO:
    import chardet  # Most commands read no text file.

    try:
        file = path.open("rb")
        head = file.peek(SAMPLE_BYTES)[:SAMPLE_BYTES]
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        file.close()
        raise Error(f"{path} is not a text file", "Save or unpack it as CSV or JSON Lines.")
    sample = head * (SAMPLE_BYTES // max(1, len(head)))  # A few bytes are too little to go by.
    found = chardet.detect(sample, include_encodings=ENCODINGS, compat_names=False)
    return io.TextIOWrapper(file, found["encoding"] or "utf-8", errors="replace")


def read_records(file: TextIO, path: Path, wanted: Sequence[str], extra: str) -> Records:
    """The columns among `wanted`, of which there must be one, and `extra` if it is there."""
    lines = _lines(file, path)
    head = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    filled = [line.strip() for line in head if line.strip() and not line.startswith(("#", "//"))]
    if not filled:
        raise Error(f"{path} is empty", "Give a row for each request, or a count column.")
    if re.match(r"\[\s*(\{|$)", filled[0]) or filled[0] == "{":
        raise Error(f"{path} is one JSON document", "Write JSON Lines: one object on each line.")
    if filled[0].startswith("{"):
        return _json_records(head, lines, path, wanted, extra)
    return _csv_records(head, lines, path, wanted, extra)


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise Error(f"{path} has a line of over 1 MB", "Write one request on each line.")
        # Files that were joined keep their byte-order marks, and DOS ends a file with Ctrl-Z.
        yield line.strip("\ufeff\x1a")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().strip("'\"").casefold())


def _match(header: Iterable[str], names: Sequence[str]) -> list[str | None]:
    """The name that each column stands for. An exact spelling wins over a loose one."""
    loose = {_plain(name): name for name in names}
    return [cell.strip() if cell.strip() in names else loose.get(_plain(cell)) for cell in header]


def _no_columns(path: Path, wanted: Sequence[str]) -> Error:
    remedy = f"Name the columns in a header, after any of: {listing(wanted)}."
    return Error(f"{path} has no column that names a dimension or an input", remedy)


def _columns(matched: Sequence[str | None], path: Path, line: int) -> list[str]:
    columns = [name for name in matched if name]
    for name in columns:
        if columns.count(name) > 1:
            places = [str(place) for place, found in enumerate(matched, 1) if found == name]
            cause = f"{path}, line {line}: columns {' and '.join(places)} are both '{name}'"
            raise Error(cause, "Rename or remove one.")
    return columns


def _csv_records(
    head: list[str], rest: Iterator[str], path: Path, wanted: Sequence[str], extra: str
) -> Records:
    def cells(line: str, delimiter: str) -> list[str]:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])

    def fitness(candidate: tuple[int, str]) -> tuple[int, bool, int]:
        """A title may name a column too, but it names fewer, or no data follows it."""
        number, delimiter = candidate
        header = _match(cells(head[number], delimiter), [*wanted, extra])
        below = next((line for line in head[number + 1 :] if re.search(r"\w", line)), "")
        named = [cell for cell, name in zip(cells(below, delimiter), header, strict=False) if name]
        found = sum(map(bool, header)) if set(header) & set(wanted) else 0
        return found, any(re.search(r"\d", cell) for cell in named), -number

    try:
        number, delimiter = max(itertools.product(range(len(head)), DELIMITERS), key=fitness)
    except csv.Error:
        raise _no_columns(path, wanted) from None
    header = cells(head[number], delimiter)
    matched = _match(header, [*wanted, extra])
    if not set(matched) & set(wanted):
        raise _no_columns(path, wanted)
    columns = _columns(matched, path, number + 1)
    places = [place for place, name in enumerate(matched) if name]
    width = len(header)

    def rows() -> Iterator[Row]:
        lines = itertools.chain(head[number + 1 :], rest)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
        try:
            for row in reader:
                line = number + 1 + reader.line_num
                if not "".join(row).strip() or (row[0][:1] == "#" and _is_comment(row, width)):
                    continue
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        cause = f"{path}, line {line}, column {width + 1}: a cell with no header"
                        raise Error(cause, f"Put quotes around a cell that holds '{delimiter}'.")
                    row += [""] * width
                picked = tuple([row[place] for place in places])
                if picked[0][:1].isdigit() or _match(picked, columns) != columns:
                    yield line, picked  # Not the header again, as in logs that were joined.
        except csv.Error as error:
            cause = f"{path}, line {number + 1 + reader.line_num}: {error}"
            raise Error(cause, "Look for a quote that is never closed.") from error

    ignored = [cell.strip() for cell, name in zip(header, matched, strict=True) if not name]
    return Records(columns, list(filter(None, ignored)), rows(), delimiter, places)


def _is_comment(row: Sequence[str], width: int) -> bool:
    """A spreadsheet's #N/A and an id such as #12 begin rows of data."""
    return len(row) != width or not re.match(r"#[\w/]", row[0])


def _json_records(
    head: list[str], rest: Iterator[str], path: Path, wanted: Sequence[str], extra: str
) -> Records:
    def objects(lines: Iterable[str]) -> Iterator[tuple[int, Mapping[str, Any]]]:
        for number, line in enumerate(lines, 1):
            if (text := line.strip().rstrip(",")) and not text.startswith(("#", "//")):
                try:
                    record = json.loads(text)
                except (ValueError, RecursionError) as error:
                    column = getattr(error, "colno", 1)
                    cause = f"{path}, line {number}, column {column}: not valid JSON"
                    raise Error(cause, "Write one whole object on each line.") from error
                if not isinstance(record, dict):
                    raise Error(f"{path}, line {number}: not a JSON object", "Remove the line.")
                yield number, record

    names = [*wanted, extra]
    keys = list(dict.fromkeys(key for _, record in objects(head) for key in record))
    matched = _match(keys, names)
    if not set(matched) & set(wanted):
        raise _no_columns(path, wanted)
    columns = list(dict.fromkeys([*filter(None, matched), extra]))

    def rows() -> Iterator[Row]:
        layout: tuple[str, ...] = ()
        spelled: dict[str | None, str] = {}
        for number, record in objects(itertools.chain(head, rest)):
            if tuple(record) != layout:
                layout = tuple(record)
                spelled = dict(zip(found := _match(layout, names), layout, strict=True))
                if late := [name for name in _columns(found, path, number) if name not in columns]:
                    cause = f"{path}, line {number}: '{late[0]}' is missing from earlier lines"
                    raise Error(cause, "Give every line the same keys.")
            yield number, tuple([
                str(record[spelled[name]]) if name in spelled else "1" if name == extra else ""
                for name in columns
            ])  # fmt: skip

    ignored = [key for key, name in zip(keys, matched, strict=True) if not name]
    return Records(columns, ignored, rows())
