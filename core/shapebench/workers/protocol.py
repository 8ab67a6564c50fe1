"""What passes between the parent and a worker: lines of JSON, and arrays as `.npy` files.

A request is `{"op": name, "arguments": {...}}`, for a method of `workers.service.Service`.
A reply is `{"result": ...}`, or `{"error": message, "kind": "usage" | "unsupported" | "failed"}`.
"""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import BuildJob, Resources
from shapebench.deploy.guards import dtype_name, dtype_named
from shapebench.deploy.manifest import specs_from

Array = NDArray[Any]
Arrays = dict[str, Array]
"""A set of inputs or of outputs, by name."""


def encode(message: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.asdict(value)
        if isinstance(value, Mapping):
            return dict(value)
        return value.item() if isinstance(value, np.generic) else str(value)

    return json.dumps(message, default=plain).encode() + b"\n"


def job_from(document: Mapping[str, Any]) -> BuildJob:
    return BuildJob(
        model=Path(document["model"]),
        inputs=specs_from(document["inputs"]),
        outputs=specs_from(document["outputs"]),
        resources=Resources(**document["resources"]),
        ranges={n: (tuple(low), tuple(high)) for n, (low, high) in document["ranges"].items()},
        value_ranges={n: (low, high) for n, (low, high) in document["value_ranges"].items()},
        cache=Path(document["cache"]) if document["cache"] else None,
    )


def save_sets(folder: Path, sets: Iterable[Mapping[str, Array]]) -> Path:
    """Write each set as it comes, so that the next may reuse its arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    index = []
    for number, arrays in enumerate(sets):
        index.append([[name, dtype_name(array)] for name, array in arrays.items()])
        for place, array in enumerate(arrays.values()):
            np.save(folder / f"{number}.{place}.npy", storable(array), allow_pickle=False)
    (folder / "index.json").write_text(json.dumps(index))
    return folder


def load_sets(folder: Path) -> list[Arrays]:
    index: Sequence[Sequence[Sequence[str]]] = json.loads((folder / "index.json").read_text())
    return [
        {
            name: _restored(np.load(folder / f"{number}.{place}.npy"), dtype)
            for place, (name, dtype) in enumerate(entries)
        }
        for number, entries in enumerate(index)
    ]


def storable(array: Array) -> Array:
    """The array in a type that `.npy` holds without pickle. It loses those of ml_dtypes."""
    if dtype_name(array) == "str":
        return np.array(array.tolist(), dtype=str).reshape(array.shape)
    return array.view(f"V{array.itemsize}") if array.dtype.isbuiltin == 2 else array


def _restored(array: Array, dtype: str) -> Array:
    return array.view(dtype_named(dtype)) if array.dtype.kind == "V" else array
