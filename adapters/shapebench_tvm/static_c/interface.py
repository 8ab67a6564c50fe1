"""How a generated program is called, as its header says it and as it is stored beside that."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

VERSION = 1
INTERFACE, LIBRARY = "interface.json", "model.so"


@dataclass(frozen=True)
class OpenSize:
    identifier: str
    least: int
    most: int
    input: int
    axis: int
    """Where it is first met."""


@dataclass(frozen=True)
class Port:
    name: str
    identifier: str
    dtype: str
    shape: list[int | None]
    count: int
    """The most elements that it can have."""


@dataclass(frozen=True)
class Interface:
    name: str
    arena_bytes: int
    sizes: list[OpenSize]
    inputs: list[Port]
    outputs: list[Port]

    def macro(self, *words: str) -> str:
        return "_".join([self.name, *words]).upper()

    def write(self, folder: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=1)
        (folder / INTERFACE).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        found = json.loads((folder / INTERFACE).read_bytes())
        if found["version"] > VERSION:
            raise ValueError("a newer shapebench built this artifact: upgrade shapebench")
        sizes = [OpenSize(**size) for size in found["sizes"]]
        inputs, outputs = ([Port(**port) for port in found[key]] for key in ("inputs", "outputs"))
        return cls(found["name"], found["arena_bytes"], sizes, inputs, outputs)
