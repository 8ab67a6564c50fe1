"""TVM's importer for ONNX."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from tvm.relax.frontend.onnx import from_onnx, onnx_frontend

from shapebench.backend import Unsupported
from shapebench_tvm.compiler import dtypes


def import_model(path: Path) -> Any:
    model = onnx.load(path)
    for port in (*model.graph.input, *model.graph.output):
        dtypes.stored(port.type.tensor_type.elem_type)
    with importer_declines("TVM by itself cannot import it"):
        return from_onnx(model)


@contextmanager
def importer_declines(what: str, however: bool = False) -> Iterator[None]:
    """Turn what TVM's importer refuses on purpose into `Unsupported`. All else is a fault.

    `however`: it was not written for this case, so any error inside it is a refusal.
    """
    try:
        yield
    except Exception as error:
        *outer, place = traceback.extract_tb(error.__traceback__)
        is_inside = any(frame.filename == onnx_frontend.__file__ for frame in (*outer, place))
        is_deliberate = (place.line or "").startswith(("raise ", "assert "))
        if not (
            is_inside if however else place.filename == onnx_frontend.__file__ and is_deliberate
        ):
            raise
        reason = str(error).strip().partition("\n")[0][:200] or place.line
        raise Unsupported(f"{what}: {reason}") from error
