"""Named arrays: their types, and sets of them as `.npy` files. Needs only NumPy."""

import base64
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
"""A set of inputs or of outputs, by name."""


def dtype_name(array: Array) -> str:
    """The name that a `TensorSpec` has for this array's type."""
    return "str" if array.dtype.kind in "OSUT" else str(array.dtype.name)


def dtype_named(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes  # Only models with such types pay for the import.

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return dtype


def show_shape(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "any shape"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def show_values(array: Array, most: int = 4) -> str:
    """As `--value` takes them, if they are few or all alike."""
    values = array.ravel()[: 1 if (array == array.ravel()[:1]).all() else None]
    words = [
        f"{each:g}" if isinstance(each, float) else str(each) for each in values[:most].tolist()
    ]
    return ",".join(words + ["..."] * (values.size > most)).lower()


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


@dataclass(frozen=True)
class Packed:
    """An array as text, to go inside a message."""

    dtype: str
    npy: str

    @staticmethod
    def of(array: Array) -> "Packed":
        np.save(file := io.BytesIO(), storable(array), allow_pickle=False)
        return Packed(dtype_name(array), base64.b64encode(file.getbuffer()).decode())

    def array(self) -> Array:
        return _restored(np.load(io.BytesIO(base64.b64decode(self.npy))), self.dtype)


def storable(array: Array) -> Array:
    """The array in a type that `.npy` holds without pickle. It loses those of ml_dtypes."""
    if dtype_name(array) == "str":
        return np.array(array.tolist(), dtype=str).reshape(array.shape)
    return array.view(f"V{array.itemsize}") if array.dtype.isbuiltin == 2 else array


def _restored(array: Array, dtype: str) -> Array:
    return array.view(dtype_named(dtype)) if array.dtype.kind == "V" else array
