"""What passes between the parent and a worker: lines of JSON, and arrays as `.npy` files.

A request is `{"op": name, "arguments": {...}}`, for a method of `workers.service.Service`.
A reply is `{"result": ...}`, or `{"error": message, "kind": "usage" | "unsupported" | "failed"}`.
"""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shapebench.backend import BuildJob, Resources
from shapebench.deploy.manifest import specs_from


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
