"""A workload file: a log of requests, whose columns are dimensions or inputs."""

import functools
import math
import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

from shapebench.errors import Error
from shapebench.findings.finding import Finding
from shapebench.inputs.log_columns import COUNT, Records, Schema
from shapebench.inputs.records import open_text, read_records
from shapebench.inputs.signature import Signature
from shapebench.tally import MOST_SHAPES, Tally

Cells = tuple[tuple[int, ...], ...]
"""For each column, an input's shape or a dimension's one size."""


@dataclass(frozen=True)
class Log:
    columns: list[str]
    ignored: list[str]
    tally: Tally[Cells]
    notices: list[Finding]


def read_log(path: Path, signature: Signature) -> Log:
    tally: Tally[Cells] = Tally(lambda cells: math.prod(max(1, n) for cell in cells for n in cell))
    with open_text(path) as file:
        schema = Schema([*signature.symbols, *signature.specs], functools.partial(_cell, signature))
        records = read_records(file, path, schema)
        # Logs repeat themselves, so most lines need no parsing.
        parsed: dict[tuple[str, ...], tuple[Cells, int]] = {}
        for line, row in records.rows:
            if (request := parsed.get(row)) is None:
                if len(parsed) > MOST_SHAPES:
                    parsed.clear()
                request = parsed[row] = _parse(row, records, schema, f"{path}, line {line}")
            if request[1]:
                tally.add(*request)
    if not tally.total:
        raise Error(f"{path} holds no requests", "Give a row for each request, or a count column.")
    if records.possible_count and tally.total == len(tally.weights) > 1:
        cause = f"{path}, {records.possible_count} may be a count, as no shape comes twice"
        raise Error(cause, f"Name that column '{COUNT}' if it is one, or else remove it.")
    columns = [name for name in records.columns if name != COUNT]
    return Log(columns, records.ignored, tally, records.notices)


def _parse(row: tuple[str, ...], records: Records, schema: Schema, where: str) -> tuple[Cells, int]:
    cells: list[tuple[int, ...]] = []
    count = 1
    for place, (name, text) in enumerate(zip(records.columns, row, strict=True)):
        try:
            sizes = schema.parse(name, text, records.delimiter)
        except ValueError as error:
            column = f"column {records.places[place] + 1} ({name})" if records.places else name
            raise Error(f"{where}, {column}: {error.args[0]}", *error.args[1:]) from None
        if name == COUNT:
            count = sizes[0]
        else:
            cells.append(sizes)
    return tuple(cells), count


def _cell(signature: Signature, name: str, text: str, delimiter: str) -> tuple[int, ...]:
    if name == COUNT or name in signature.symbols:
        return (_whole_number(text, delimiter),)
    return _shape(text, signature.terms.get(name))


def _whole_number(cell: str, delimiter: str) -> int:
    if cell.isascii() and cell.isdigit() and len(cell) <= 18:  # Nearly all, so it is quick.
        return int(cell)
    text = cell.strip().removeprefix("=").strip("'\" ")
    if not text:
        raise ValueError("the cell is empty", "Fill it in, or remove the row.")
    if re.fullmatch(r"\d{1,3}([ \xa0\u202f'\u2019_]\d{3})+([.,]0+)?", text):
        text = re.sub(r"[ \xa0\u202f'\u2019_]", "", text)
    elif grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]0+)?", text):
        # Where commas part the cells, a comma in a number is no decimal mark.
        if not (grouped[2] or grouped[3] or grouped[1] == delimiter):
            whole = text.replace(grouped[1], "")
            raise ValueError(f"'{text}' could be {whole} or a decimal", "Write plain digits.")
        text = text.replace(grouped[1], "")
    try:
        number = Decimal(text.replace(",", "."))
        if 0 <= number < 10**18 and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise ValueError(f"'{cell.strip()[:40]}' is not a whole number", "Correct or remove the row.")


def _shape(cell: str, declared: tuple[int | str, ...] | None) -> tuple[int, ...]:
    inside = re.sub(r"^(torch\.Size)?[\s\[(]*|[\s\]),]*$", "", cell.strip())
    if not cell.strip():
        raise ValueError("the cell is empty", "Fill it in, or remove the row.")
    parts = re.split(r"\s*[xX×*,;]\s*|\s+", inside) if inside else []
    shape = tuple(_whole_number(part, "") for part in parts)
    if declared is not None and len(shape) != len(declared):
        problem = f"'{cell.strip()[:40]}' is not a shape of {len(declared)} dimensions"
        raise ValueError(problem, "Write whole shapes, such as 1x128, or name a dimension.")
    return shape
