"""What the columns of a log stand for, by their names."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shapebench.errors import Error, listing
from shapebench.files import printable
from shapebench.findings.finding import Finding

COUNT = "count"
# What SQL, ORMs, dataframes and pivot tables call a count. Of several, the earliest kind wins.
_COUNT_NAMES = (
    r"count",
    r"count(_star|_big)?_?\(_?(\*|1|0)?_?\)|count_(star|all)",
    r"counta?(_big)?_?\((?!_?distinct_)[^()]+\)|sum_?\(_?count_?\)|sum_of_count|counta?_of_.+",
    r"counts|cnt|count_1|(num|n|number_of)_(requests|rows)|(requests?|row)_count",
)
# What they call a count that was given no name, and other things as well.
_POSSIBLE_COUNT = re.compile(
    r"n|0|len|size|freq(uency)?|total|num|requests|calls|hits|occurrences|id_count|.*count.*\(.*"
    r"|f\d+_|_c(ol)?\d+|expr\$?\d+|\?column\?|\(no_column_name\)|"
)

Row = tuple[int, tuple[str, ...]]
"""A line's number, and its cell for each column."""


@dataclass
class Records:
    columns: list[str]
    """The wanted names that the file has."""
    ignored: list[str]
    rows: Iterator[Row]
    possible_count: str
    """The line and name of an ignored column that may be the count, if there is one."""
    delimiter: str = ""
    places: list[int] = field(default_factory=list)
    notices: list[Finding] = field(default_factory=list)
    """Complete once the rows have been read."""


@dataclass(frozen=True)
class Schema:
    wanted: Sequence[str]
    """A log needs one of these columns, and may have a count beside it."""
    parse: Callable[[str, str, str], tuple[int, ...]]
    """From a column's name, a cell and the file's delimiter. It raises ValueError."""

    def match(self, header: Sequence[str]) -> list[str | None]:
        """The name that each column stands for. An exact spelling wins over a loose one."""
        loose = {_plain(name): name for name in self.wanted}
        plain = [_plain(cell) for cell in header]
        matched = [
            cell.strip() if cell.strip() in self.wanted else loose.get(simple)
            for cell, simple in zip(header, plain, strict=True)
        ]
        for pattern in _COUNT_NAMES:
            if COUNT not in matched:
                matched = [
                    name or (COUNT if re.fullmatch(pattern, simple) else None)
                    for name, simple in zip(matched, plain, strict=True)
                ]
        return matched

    def covers(self, matched: Sequence[str | None]) -> bool:
        return any(name in self.wanted for name in matched)

    def no_columns(self, path: Path) -> Error:
        remedy = f"Name the columns in a header, after any of: {listing(self.wanted)}."
        return Error(f"{path} has no column that names a dimension or an input", remedy)


def distinct(matched: Sequence[str | None], path: Path, line: int) -> list[str]:
    columns = [name for name in matched if name]
    for name in columns:
        if columns.count(name) > 1:
            places = [str(place) for place, found in enumerate(matched, 1) if found == name]
            cause = f"{path}, line {line}: columns {' and '.join(places)} are both '{name}'"
            raise Error(cause, "Rename or remove one.")
    return columns


def possible_count(ignored: Mapping[str, str]) -> str:
    """Words for a column that may be the count, given a cell of each column."""
    for name, cell in ignored.items():
        if cell.strip().isdigit() and _POSSIBLE_COUNT.fullmatch(_plain(name)):
            return f"'{name}'" if name else "the column with no name"
    return ""


def _plain(name: str) -> str:
    """Printable too, as that is how `Model.write_workload` spells a name."""
    return printable(re.sub(r"[\s_-]+", "_", name.strip().strip("'\"`").casefold()))
