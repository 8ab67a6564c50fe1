"""A suite file: TOML, whose keys for each model are the flags of `run`."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shapebench.errors import Error, suggest
from shapebench.inputs.records import open_text
from shapebench.inputs.source import label_of
from shapebench.suites.entry import SuiteEntry
from shapebench.suites.schema import KEYS

VERSION = 1
MOST_BYTES = 2**20
SECTIONS = ("version", "defaults", "models")


def read_suite(path: Path) -> list[SuiteEntry]:
    with open_text(path) as file:
        text = file.read(MOST_BYTES + 1)
    if len(text) > MOST_BYTES:
        raise Error(f"{path} is over 1 MB", "Name a suite file, or split it.")
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = "Put text in plain quotes, and a path with backslashes in 'single' ones."
        raise Error(f"{path} is not valid TOML: {error}", remedy) from None
    reader = _Reader(path, text.splitlines())
    for key in document:
        if key not in SECTIONS:
            remedy = "Put it under [defaults]." if key in KEYS and key != "model" else ""
            raise Error(
                f"{reader.place(key)}: unknown key '{key}'", remedy or suggest(key, SECTIONS)
            )
    if document.get("version", VERSION) != VERSION:
        cause = f"{reader.place('version')}: this shapebench reads suites of version {VERSION}"
        raise Error(cause, "Correct the version, or upgrade shapebench.")
    defaults, models = document.get("defaults", {}), document.get("models")
    if not (models and isinstance(models, list) and all(isinstance(m, dict) for m in models)):
        raise Error(f"{path} lists no models", 'Begin each with [[models]], then model = "m.onnx".')
    if not isinstance(defaults, dict):
        raise Error(f"{reader.place('defaults')}: defaults is no table", "Write [defaults], once.")
    common = reader.keywords(defaults, r"\[\s*defaults")
    entries: dict[str, SuiteEntry] = {}
    for number, table in enumerate(models):
        keywords = common | reader.keywords(table, r"\[\[\s*models", number)
        where = reader.place("", r"\[\[\s*models", number)
        if "model" not in keywords:
            raise Error(f"{where}: this entry names no model", 'Add model = "m.onnx".')
        label = keywords.setdefault("label", label_of(keywords["model"], path.parent))
        if label in entries:
            raise Error(f"{where}: two entries are called '{label}'", 'Give one a label = "NAME".')
        entries[label] = SuiteEntry(keywords, path.parent)
    return list(entries.values())


class _Reader:
    def __init__(self, path: Path, lines: list[str]) -> None:
        self._path, self._lines = path, lines

    def keywords(self, table: dict[str, Any], header: str, number: int = 0) -> dict[str, Any]:
        checked = {}
        for key, value in table.items():
            name, where = key.replace("-", "_"), self.place(key, header, number)
            if name not in KEYS:
                raise Error(f"{where}: unknown key '{key}'", suggest(name, KEYS))
            if name in checked:
                raise Error(f"{where}: '{name}' is given twice", "Remove one.")
            try:
                TypeAdapter(KEYS[name]).validate_python(value, strict=True)
            except ValidationError as error:
                said = error.errors()[0]["msg"].replace("Input should", "It should")
                raise Error(f"{where}: {key} cannot be {value!r}", f"{said}.") from None
            checked[name] = value
        return checked

    def place(self, key: str, header: str = "", number: int = 0) -> str:
        """The file and line of a key in the table that is a header's `number`th. tomllib keeps no
        places, so this looks for the text.
        """
        starts = [n for n, line in enumerate(self._lines) if re.match(rf"\s*{header}", line)]
        start = starts[number] if number < len(starts) else 0
        pattern = re.compile(rf"""(^|[\s\[{{,.])["']?{re.escape(key)}["']?\s*[=.\]]""")
        lines = enumerate(self._lines[start:], start)
        found = (n for n, line in lines if key and pattern.search(line.partition("#")[0]))
        return f"{self._path}, line {next(found, start) + 1}"
