"""Users' arrays: reading and writing them, and giving them an input's type. Never unpickles."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from shapebench.arrays import Array, Arrays, dtype_name, dtype_named, storable
from shapebench.backend import TensorSpec
from shapebench.errors import Error
from shapebench.files import replacing
from shapebench.inputs.external_formats import is_test_folder, read_json_sets, read_test_folder

UNNAMED = ""
"""The name of the one array in a `.npy` file."""
LATER_SET = re.compile(r"set#(\d+)/(.*)", re.DOTALL)
SAVE_AS = "Save the arrays with numpy.savez(path, name=array), by the model's input names."


def sample_files(folder: Path) -> list[Path]:
    """A folder's samples, without the hidden files that desktops and archives leave."""
    files = [
        path
        for path in sorted(folder.iterdir())
        if (path.suffix.lower() in (".npz", ".npy") or is_test_folder(path))
        and not path.name.startswith(".")
    ]
    files = files or sorted(folder.glob("[!.]*.json"))  # Beside arrays, JSON is no sample.
    if not files:
        cause = f"{folder} holds no .npz, .npy or .json file, and no test_data_set folder"
        raise Error(cause, f"{SAVE_AS} One file is one request.")
    return files


def read_sets(path: Path) -> list[Arrays]:
    """The input sets of a file or a test folder. Only JSON and `write_sets` make several."""
    if path.is_dir():
        return [read_test_folder(path)]
    if path.suffix.lower() == ".json":
        return read_json_sets(path)
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            arrays = {UNNAMED: content} if isinstance(content, np.ndarray) else dict(content)
    except FileNotFoundError:
        raise Error(f"there is no file {path}", "Check the path.") from None
    except Exception as error:  # NumPy passes on whatever zipfile, zlib or tokenize raise.
        pickled = "Object arrays" in str(error)
        fault = "holds Python objects, which could run code" if pickled else "is no .npz or .npy"
        raise Error(f"{path} {fault}{'' if pickled else ', or is damaged'}", SAVE_AS) from error
    sets: dict[int, Arrays] = {}
    for key, array in arrays.items():
        if isinstance(array, np.ndarray):  # An archive may hold other files too.
            later = LATER_SET.fullmatch(key)
            sets.setdefault(int(later[1]) if later else 0, {})[later[2] if later else key] = array
    if not sets:
        raise Error(f"{path} holds no arrays", SAVE_AS)
    return [sets[number] for number in sorted(sets)]


def write_sets(path: Path, sets: Sequence[Mapping[str, Array]]) -> None:
    """One `.npz` file. The first set has plain names, so `numpy.load` gives what one expects."""
    # Not numpy.savez, whose own arguments would swallow an input called `file`.
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for number, arrays in enumerate(sets):
            for name, array in arrays.items():
                key = f"set#{number}/{name}" if number else name
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, storable(array), allow_pickle=False)


def convert(values: ArrayLike, spec: TensorSpec, where: str) -> Array:
    """The values in the tensor's type, provided that nothing meaningful is lost."""
    array = np.asarray(values, order="C")
    refusal = f"{where}: '{spec.name}' takes {spec.dtype}"
    if (dtype_name(array) == "str") != (spec.dtype == "str") or array.dtype.kind in "OMm":
        raise Error(f"{refusal}, not {array.dtype}", "Convert the data.")
    if spec.dtype == "str":
        return array.astype(str)
    dtype = dtype_named(spec.dtype)
    if array.dtype.kind == "V" and array.dtype.isbuiltin != 2:
        if array.dtype.names or array.itemsize != dtype.itemsize or dtype.isbuiltin != 2:
            raise Error(f"{refusal}, not {array.dtype}", "Convert the data.")
        return array.view(dtype)  # `.npy` has no name for the types of ml_dtypes.
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise Error(f"{refusal}, not {array.dtype}", "Convert the data.")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        rounds = "float" in spec.dtype or dtype.kind == "c"
        lost = np.isfinite(array) != np.isfinite(converted) if rounds else converted != array
    if lost.any():
        raise Error(f"{refusal}, which cannot hold {array[lost].flat[0]}", "Check the values.")
    return converted
