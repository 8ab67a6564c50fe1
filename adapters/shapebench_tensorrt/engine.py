"""Starting TensorRT, hearing why it fails, and opening an engine."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import runtime as cudart

from shapebench_tensorrt.memory import check

DTYPES = {
    trt.DataType.BF16: "bfloat16",
    trt.DataType.BOOL: "bool",
    trt.DataType.FLOAT: "float32",
    trt.DataType.HALF: "float16",
    trt.DataType.INT8: "int8",
    trt.DataType.INT32: "int32",
    trt.DataType.INT64: "int64",
    trt.DataType.UINT8: "uint8",
}


class Log(trt.ILogger):  # type: ignore[misc]
    """TensorRT fails by returning None or False, and tells only its logger why."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: list[str] = []

    def log(self, severity: Any, message: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self.errors.append(message)
        elif severity == trt.ILogger.Severity.WARNING:
            print(message, file=sys.stderr)

    def require(self, result: Any, action: str) -> Any:
        if result is None or result is False:
            reasons, self.errors = self.errors, []
            raise RuntimeError(
                f"TensorRT cannot {action}: {' '.join(reasons) or 'no reason given'}"
            )
        return result


LOG = Log()  # It must outlive every object of TensorRT's.


def start(kind: Any, gpu: int) -> Any:
    """A Builder or a Runtime on that GPU."""
    check(cudart.cudaSetDevice(gpu))
    LOG.require(trt.init_libnvinfer_plugins(LOG, ""), "register its plugins")
    try:
        return kind(LOG)
    except TypeError:  # The bindings' way to say that the library returned null.
        return LOG.require(None, "start")


def start_runtime(gpu: int) -> Any:
    return start(trt.Runtime, gpu)


def open_engine(plan: Path, gpu: int) -> Any:
    """An engine is executable code: open only those that you trust. It keeps its runtime alive."""
    engine = start_runtime(gpu).deserialize_cuda_engine(plan.read_bytes())
    return LOG.require(engine, "load the engine")


def dtype_of(engine: Any, name: str) -> np.dtype[Any]:
    dtype = DTYPES[engine.get_tensor_dtype(name)]
    if dtype == "bfloat16":
        import_module("ml_dtypes")  # It teaches NumPy that name.
    return np.dtype(dtype)
