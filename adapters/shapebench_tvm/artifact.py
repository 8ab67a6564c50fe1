"""The files of a built model: a library, its weights, and a description of both."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

VERSION = 2
LIBRARY, ARCHIVE, WEIGHTS, PROGRAM = "model.so", "model.tar", "weights.bin", "program.json"
ALIGNMENT = 64  # TVM's kernels take it for granted in every tensor.
_SHAREABLE_BYTES = 2**18


@dataclass(frozen=True)
class Step:
    """A call that `main` makes."""

    function: str | None
    """None: whichever functions TVM made for an operator that has no rule."""
    op: str
    nodes: list[str]
    layout: bool


@dataclass(frozen=True)
class Compiled:
    executable: Any
    parallel: bool
    facts: dict[str, str]
    remarks: list[str]
    weights: list[NDArray[Any]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Program:
    """How to call the library's `main`: with the inputs, then the weights."""

    inputs: list[str]
    weights: list[dict[str, Any]]
    """The file, offset, dtype and shape of each array."""
    steps: list[Step]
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
        return cls(**fields | {"steps": [Step(**step) for step in fields["steps"]]})


def write_weights(
    folder: Path, weights: Iterable[NDArray[Any]], apart: bool
) -> list[dict[str, Any]]:
    """`apart` gives each large array a file of its own, which other builds may then share."""
    entries = []
    for number, weight in enumerate(weights):
        name = f"weight{number}.bin" if apart and weight.nbytes >= _SHAREABLE_BYTES else WEIGHTS
        with (folder / name).open("ab") as file:
            file.write(bytes(-file.tell() % ALIGNMENT))
            place = {"file": name, "offset": file.tell()}
            entries.append({**place, "dtype": weight.dtype.name, "shape": weight.shape})
            file.write(np.ascontiguousarray(weight).data)
    return entries


def map_weights(folder: Path, program: Program) -> list[NDArray[Any]]:
    """Views of the files. Copy-on-write, because DLPack refuses read-only arrays."""
    weights = program.weights
    data = {name: np.memmap(folder / name, mode="c") for name in {w["file"] for w in weights}}
    return [np.ndarray(w["shape"], w["dtype"], data[w["file"]], w["offset"]) for w in weights]


def aligned(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)
