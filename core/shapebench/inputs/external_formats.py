"""Data that other tools wrote: ONNX's test folders, and Polygraphy's JSON."""

import base64
import binascii
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from shapebench.arrays import Array, Arrays
from shapebench.containers import KEYS, PRESENT
from shapebench.errors import Error

TENSOR_FILE = re.compile(r"(input|output)_(\d+)\.pb", re.IGNORECASE)
BY_PLACE = re.compile(r"\0(input|output) (\d+) (.*)", re.DOTALL)
"""The key of an array that has a place among the inputs or outputs, and perhaps a name."""


def is_test_folder(path: Path) -> bool:
    return path.is_dir() and any(TENSOR_FILE.fullmatch(file.name) for file in path.iterdir())


def read_test_folder(folder: Path) -> Arrays:
    arrays = {}
    for file in sorted(folder.iterdir()):
        if found := TENSOR_FILE.fullmatch(file.name):
            try:
                tensor = onnx.TensorProto.FromString(file.read_bytes())
                if tensor.data_location == onnx.TensorProto.EXTERNAL:
                    raise ValueError("its data is elsewhere")
                array = onnx.numpy_helper.to_array(tensor)
            except (OSError, DecodeError, ValueError, TypeError, KeyError, OverflowError) as error:
                raise Error(f"{file} is no ONNX tensor, or is damaged", "Save it again.") from error
            key = f"\0{found[1].lower()} {int(found[2])} {tensor.name}"
            arrays[key] = array.astype(str) if array.dtype == object else array
    return arrays


def read_json_sets(path: Path) -> list[Arrays]:
    """A list of requests, as Polygraphy's `--save-inputs` writes it, or with plain lists."""
    remedy = "Give what Polygraphy's --save-inputs wrote, or an object of arrays by input name."
    try:
        document = json.loads(path.read_bytes())
        requests = document if isinstance(document, list) else [document]
        sets = [dict(p for item in each.items() for p in _arrays(*item)) for each in requests]
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    except Exception as error:  # As in a damaged .npy file, it can be of many kinds.
        raise Error(f"{path} holds no arrays that can be read, or is cut off", remedy) from error
    if not sets or not all(sets):
        raise Error(f"{path} holds no arrays", remedy)
    return sets


def _arrays(name: str, value: Any) -> list[tuple[str, Array]]:
    if value is None:
        return [(name + PRESENT, np.array(False))]
    if isinstance(value, dict) and not isinstance(value.get("array"), str):
        return [(name, np.array(list(value.values()))), (name + KEYS, np.array(list(value), str))]
    return [(name, _array(value))]


def _array(value: Any) -> Array:
    if not isinstance(value, dict):
        return np.array(value)
    try:
        data = base64.b64decode(value["array"], validate=True)
    except (binascii.Error, ValueError):
        data = value["array"].encode("latin-1")  # As early versions wrote it.
    content = np.load(io.BytesIO(data), allow_pickle=False)
    (array,) = [content] if isinstance(content, np.ndarray) else content.values()
    return np.asarray(array)
