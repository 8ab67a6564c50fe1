"""The header and the rows of a log in CSV, or in a table as a database's shell prints it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from shapebench.errors import Error
from shapebench.findings.finding import Finding
from shapebench.inputs.log_columns import COUNT, Records, Row, Schema, distinct, possible_count
from shapebench.inputs.log_quotes import Layout, Splitter, split

DELIMITERS = ",;\t|│"
_FOOTER = re.compile(r"\(\d+ rows?( affected)?\)|\d+ rows? in set.*|│ \d+ rows +\d+ columns │|```")
_RULE = re.compile(r"[-+|:=,;\s─-╿]*(--|==|──)[-+|:=,;\s─-╿]*")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_TYPE = re.compile(r"u?int\d+|varchar|double")


def csv_records(head: list[str], rest: Iterator[str], path: Path, schema: Schema) -> Records:
    layout = _find_header(head, path, schema)
    columns = distinct(layout.matched, path, layout.line)
    notices: list[Finding] = []
    rows = _rows(itertools.chain(head[layout.line :], rest), layout, notices)
    picked: Iterator[Row] = ((line, layout.pick(cells)) for line, cells in rows)
    names = {at: cell.strip() for at, cell in enumerate(layout.header) if not layout.matched[at]}
    # A first column with no name is a dataframe's index.
    first = dict(enumerate(_first_row(head, layout)))
    others = {name: first.get(at, "") for at, name in names.items() if name or at}
    doubt = "" if COUNT in columns else possible_count(others)
    return Records(
        columns,
        list(filter(None, names.values())),
        picked,
        doubt and f"line {layout.line}: {doubt}",
        layout.delimiter,
        layout.places,
        notices,
    )


def _find_header(head: list[str], path: Path, schema: Schema) -> Layout:
    def fitness(layout: Layout) -> tuple[int, bool]:
        """A title may name a column too, but it names fewer, or no data follows it."""
        return len(layout.places), layout.values(_first_row(head, layout)) is not None

    def has_rows_above(layout: Layout, later: Layout) -> bool:
        between = head[layout.line : later.line]
        return layout.line < later.line and (
            layout.header == later.header
            or fitness(layout)[1]
            or any(map(layout.resembles_a_row, between))
        )

    found = []
    for (number, line), delimiter in itertools.product(enumerate(head, 1), DELIMITERS):
        header = split(line, delimiter)[0]
        if schema.covers(matched := schema.match(header)):
            found.append(Layout(path, number, line, delimiter, header, matched, schema))
    if not found:
        raise schema.no_columns(path)
    best = max(found, key=fitness)
    # Free text can look like a better header, which would make a title of the rows above it.
    return next((layout for layout in found if has_rows_above(layout, best)), best)


def _first_row(head: list[str], layout: Layout) -> list[str]:
    with suppress(Error):
        for _, cells in _rows(head[layout.line :], layout, []):
            return cells
    return []


def _rows(
    lines: Iterable[str], layout: Layout, notices: list[Finding]
) -> Iterator[tuple[int, list[str]]]:
    width, first = len(layout.header), layout.places[0]
    previous, some_fit, shifted = layout.text, False, 0
    last = 0, ""
    for number, text, cells in Splitter(lines, layout, notices):
        usual = len(cells) == width and cells[first].isdigit() and "#" not in cells[0]
        if usual or not _is_no_row(number, text, cells, layout):
            if len(cells) == width:
                some_fit = True
            elif len(cells) < width:
                if previous.endswith("\r") and not layout.text.endswith("\r"):
                    cause = "a carriage return may end a row, or be text"
                    raise Error(
                        f"{layout.where(number - 1)}: {cause}", "Put quotes around its cell."
                    )
                cells += [""] * (width - len(cells))
            elif "".join(cells[width:]).strip():
                raise _too_wide(number, layout)
            elif not shifted and _may_be_shifted(cells, layout):
                shifted = number
            # Empty cells at the end are harmless where the writer leaves them on every row.
            if shifted and some_fit:
                raise _too_wide(shifted, layout)
            last = number, cells[0]
            yield number, cells
        previous = text
    if _TOTAL.fullmatch(last[1]):
        cause = f"{layout.where(last[0])}: this may be a total of the rows above it"
        raise Error(cause, "Remove the row, or change its first cell if it is a request.")


def _too_wide(number: int, layout: Layout) -> Error:
    cause = f"{layout.where(number)}, column {len(layout.header) + 1}: a cell with no header"
    return Error(cause, f"Put quotes around a cell that holds '{layout.delimiter}'.")


def _may_be_shifted(cells: list[str], layout: Layout) -> bool:
    """Whether a row would say something else if its spare cells came from delimiters in text."""
    spare = len(cells) - len(layout.header)
    return any(
        layout.values(cells[:place] + cells[place + gone :]) not in (None, layout.values(cells))
        for place in range(layout.places[-1])
        if not layout.matched[place]
        for gone in {1, spare}
    )


def _is_no_row(number: int, text: str, cells: list[str], layout: Layout) -> bool:
    """Whether a line is blank, a comment, part of a printed table's frame, or the header again."""
    if not "".join(cells).strip():
        return True
    if text.lstrip(" ").startswith("#"):
        return _is_comment(number, text.lstrip(" "), cells, layout)
    picked, line = [cell.strip() for cell in layout.pick(cells)], text.strip()
    if picked[0].isdigit():
        return False
    is_printed = layout.delimiter in "|│" or number == layout.line + 1
    return bool(
        _FOOTER.fullmatch(line)
        or (is_printed and (_RULE.fullmatch(line) or all(map(_TYPE.fullmatch, picked))))
        or layout.schema.match(picked) == list(filter(None, layout.matched))  # Joined logs.
    )


def _is_comment(number: int, text: str, cells: list[str], layout: Layout) -> bool:
    """A spreadsheet's #N/A, an id such as #12 and a heading in free text begin rows of data."""
    if cells == layout.header:
        return True
    is_whole, is_word = len(cells) == len(layout.header), bool(re.match(r"#[\w/]", text))
    if layout.matched[0]:
        return not (is_word and is_whole)
    if layout.values(cells) is None and not layout.resembles_a_row(text):
        return not (is_whole and (is_word or not "".join(layout.pick(cells)).strip()))
    if not is_word:
        cause = f"{layout.where(number)}: this may be a comment, or a row whose text begins with #"
        raise Error(cause, "Remove the line, or put quotes around its first cell.")
    return False
