"""The rows of a log in JSON Lines."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shapebench.errors import Error
from shapebench.inputs.log_columns import COUNT, Records, Row, Schema, distinct, possible_count

COMMENTS = ("#", "//", "```")
_DECODER = json.JSONDecoder(strict=False)  # Free text may hold a raw tab or NUL.


def json_records(head: list[str], rest: Iterator[str], path: Path, schema: Schema) -> Records:
    def objects(lines: Iterable[str]) -> Iterator[tuple[int, Mapping[str, Any]]]:
        for number, line in enumerate(lines, 1):
            if (text := line.strip().rstrip(",")) and not text.startswith(COMMENTS):
                try:
                    record = _DECODER.decode(text)
                except (ValueError, RecursionError) as error:
                    column = getattr(error, "colno", 1)
                    cause = f"{path}, line {number}, column {column}: not valid JSON"
                    raise Error(cause, "Write one whole object on each line.") from error
                if not isinstance(record, dict):
                    raise Error(f"{path}, line {number}: not a JSON object", "Remove the line.")
                yield number, record

    seen = {key: str(value) for _, record in objects(head) for key, value in record.items()}
    matched = schema.match(list(seen))
    if not schema.covers(matched):
        raise schema.no_columns(path)
    columns = list(dict.fromkeys([*filter(None, matched), COUNT]))

    def rows() -> Iterator[Row]:
        layout: tuple[str, ...] = ()
        spelled: dict[str | None, str] = {}
        for number, record in objects(itertools.chain(head, rest)):
            if tuple(record) != layout:
                layout = tuple(record)
                spelled = dict(zip(found := schema.match(layout), layout, strict=True))
                if late := [name for name in distinct(found, path, number) if name not in columns]:
                    cause = f"{path}, line {number}: '{late[0]}' is missing from earlier lines"
                    raise Error(cause, "Give every line the same keys.")
            yield number, tuple([
                str(record[spelled[name]]) if name in spelled else "1" if name == COUNT else ""
                for name in columns
            ])  # fmt: skip

    others = {key: seen[key] for key, name in zip(seen, matched, strict=True) if not name}
    doubt = "" if COUNT in matched else possible_count(others)
    return Records(
        columns, list(others), rows(), doubt and f"line {next(objects(head))[0]}: {doubt}"
    )
