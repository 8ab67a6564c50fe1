"""The JSON files that describe a folder, each with its format's version."""

import json
from pathlib import Path
from typing import Any

from shapebench.errors import Error
from shapebench.serialization import fields_of, to_json

UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError)
"""What reading a damaged one raises."""


def write_versioned(path: Path, version: int, value: object) -> None:
    document = {f"{path.stem}_version": version, **fields_of(value)}
    path.write_text(to_json(document, indent=2) + "\n", encoding="utf-8")


def read_versioned(path: Path, newest: int) -> Any:
    fields = json.loads(path.read_text(encoding="utf-8-sig"))
    if fields.pop(f"{path.stem}_version") > newest:
        raise Error(f"{path.parent} was built by a newer shapebench", "Upgrade shapebench.")
    return fields
