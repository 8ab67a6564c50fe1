"""Running an `.mlpackage` with coremltools alone, on macOS.

Its ports go by position, hold only float32 or int32, and have one dimension or more.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

PACKAGE, PORTS = "model.mlpackage", "coreml.json"


def open_model(folder: Path, units: str) -> Callable[[Mapping[str, Any]], list[Any]]:
    import coremltools as ct

    ports = json.loads((folder / PORTS).read_text(encoding="utf-8"))
    model = ct.models.MLModel(str(folder / PACKAGE), compute_units=ct.ComputeUnit[units])

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        inputs = {
            f"input{n}": narrowed(name, feeds[name]) for n, name in enumerate(ports["inputs"])
        }
        outputs = model.predict(inputs)
        return [
            np.asarray(outputs[f"output{n}"], dtype).reshape(shape)
            for n, (dtype, shape) in enumerate(ports["outputs"])
        ]

    return run


def narrowed(name: str, array: Any) -> Any:
    if array.dtype == np.float32:
        return np.atleast_1d(array)
    narrow = array.astype(np.int32)
    if (narrow != array).any():
        raise OverflowError(f"'{name}' holds values beyond 32 bits, which Core ML would cut short")
    return np.atleast_1d(narrow)
