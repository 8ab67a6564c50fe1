"""The files of a built model: a library, its weights, and a description of both."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

VERSION = 1
LIBRARY, ARCHIVE, WEIGHTS, PROGRAM = "model.so", "model.tar", "weights.bin", "program.json"
ALIGNMENT = 64  # TVM's kernels take it for granted in every tensor.


@dataclass(frozen=True)
class Program:
    """How to call the library's `main`: with the inputs, then the weights."""

    inputs: list[str]
    weights: list[dict[str, Any]]
    """The offset, dtype and shape of each array in the weights file."""
    instruction_sets: list[str]
    parallel: bool
    facts: dict[str, str]
    remarks: list[str]

    def write(self, folder: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)})
        (folder / PROGRAM).write_text(text, encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        fields = json.loads((folder / PROGRAM).read_text(encoding="utf-8"))
        if fields.pop("version", None) != VERSION:
            raise ValueError("another version of shapebench built this artifact: build it again")
        return cls(**fields)


def write_weights(folder: Path, weights: Iterable[NDArray[Any]]) -> list[dict[str, Any]]:
    entries = []
    with (folder / WEIGHTS).open("wb") as file:
        for weight in weights:
            file.write(bytes(-file.tell() % ALIGNMENT))
            entries.append(
                {"offset": file.tell(), "dtype": weight.dtype.name, "shape": weight.shape}
            )
            file.write(np.ascontiguousarray(weight).data)
        file.write(bytes(ALIGNMENT))  # An empty file cannot be mapped.
    return entries


def map_weights(folder: Path, program: Program) -> list[NDArray[Any]]:
    """Views of the file. Copy-on-write, because DLPack refuses read-only arrays."""
    data = np.memmap(folder / WEIGHTS, mode="c")
    return [np.ndarray(w["shape"], w["dtype"], data, w["offset"]) for w in program.weights]
