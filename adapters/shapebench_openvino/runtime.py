"""Importing OpenVINO, and reading its errors."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from shapebench.backend import Unsupported
from shapebench_openvino.forking import prepare_for_forks

_CONVERTER = "openvino.tools.ovc"
_NOISE = re.compile(
    r"Exception from \S+:\d+:"
    r"|Check '.*?' failed at \S+:\d+:"
    r"|FrontEnd API failed with \w+:"
    r"|Model wasn't fully converted\.( Failed operations detailed log:)?"
    r"|-- \S+ with a message:|Summary:|-- "
    r"|While validating node '.*' with friendly_name '.*':"
)
_DECLINED = re.compile("OpConversionFailure|Unsupported operation|doesn't support|Not Implemented")


def import_runtime() -> Any:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    if "openvino" not in sys.modules:
        _import_without_converter()
    return import_module("openvino")


def _import_without_converter() -> None:
    """Half of the import is the model converter, which brings the telemetry client with it."""
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        openvino = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]

    def late(name: str) -> Any:
        # A program that calls shapebench.load may want the converter afterwards.
        if name == "convert_model":
            return import_module(_CONVERTER).convert_model
        raise AttributeError(f"module 'openvino' has no attribute '{name}'")

    vars(openvino).setdefault("__getattr__", late)


@cache
def core() -> Any:
    shared = import_runtime().Core()
    prepare_for_forks(shared, import_runtime().Core)
    return shared


@cache
def _frontends() -> Any:
    """It must outlive the models that its frontends read."""
    return import_runtime().frontend.FrontEndManager()


def read_onnx(path: Path) -> tuple[Any, dict[str, str]]:
    """The model, and the name of the node behind each output, which the model does not keep."""
    # `Core.read_model` guesses the format from a file's first fields, and misses valid ONNX.
    frontend = _frontends().load_by_framework("onnx")
    source = frontend.load(str(path))
    model, last_nodes = frontend.convert(source), {}
    for output in source.get_outputs():
        with suppress(Exception):  # An input or a constant has no node.
            last_nodes[output.get_names()[0]] = output.get_producing_operation().get_names()[0]
    return model, last_nodes


def explained(error: Exception) -> Exception:
    """The same error, reduced to its cause."""
    cause = " ".join(_NOISE.sub("", str(error)).split()) or type(error).__name__
    return Unsupported(cause) if _DECLINED.search(str(error)) else RuntimeError(cause)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:
        raise explained(error) from error
