"""Opening a text file however it was saved, and streaming it as CSV or JSON Lines."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from shapebench.errors import Error
from shapebench.inputs.log_columns import Records, Schema
from shapebench.inputs.log_csv import csv_records
from shapebench.inputs.log_json import COMMENTS, json_records

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
UNMARKED_UTF16 = ("utf-16-le", "utf-16-be")
SAMPLE_BYTES = 4096
HEADER_WITHIN_LINES = 100
LONGEST_LINE = 2**20


def open_text(path: Path) -> io.TextIOWrapper:
    import chardet  # Most commands read no text file.

    try:
        file = path.open("rb")
        head = file.peek(SAMPLE_BYTES)[:SAMPLE_BYTES]
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        file.close()
        raise Error(f"{path} is not a text file", "Save or unpack it as CSV or JSON Lines.")
    # Free text misleads it both ways: NULs look like UTF-16, and Chinese in UTF-16 does not.
    sample, wide = (head[:16], UNMARKED_UTF16) if 0 in head[:2] else (head, ())
    sample *= SAMPLE_BYTES // max(1, len(sample))  # A few bytes are too little to go by.
    found = chardet.detect(sample, include_encodings=ENCODINGS + wide, compat_names=False)
    return io.TextIOWrapper(file, found["encoding"] or "utf-8", errors="replace")


def read_records(file: io.TextIOWrapper, path: Path, schema: Schema) -> Records:
    file.reconfigure(newline="")  # A lone CR may be text, so keep it apart from LF.
    lines = _lines(file, path)
    head = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    filled = [line.strip() for line in head if line.strip()]
    if not filled:
        raise Error(f"{path} is empty", "Give a row for each request, or a count column.")
    first = next((line for line in filled if not line.startswith(COMMENTS)), "")
    if re.match(r"\[\s*(\{|$)", first) or first == "{":
        raise Error(f"{path} is one JSON document", "Write JSON Lines: one object on each line.")
    return (json_records if first.startswith("{") else csv_records)(head, lines, path, schema)


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    number = 0
    while line := file.readline(LONGEST_LINE):
        number += 1
        if len(line) == LONGEST_LINE:
            cause = f"{path}, line {number}: the line is over 1 MB"
            raise Error(cause, "Write one request on each line, without its long text.")
        # Files that were joined keep their byte-order marks, and DOS ends a file with Ctrl-Z.
        yield line.strip("\ufeff\x1a")
