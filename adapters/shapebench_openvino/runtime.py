"""Importing OpenVINO, and reading its errors."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from shapebench.backend import Unsupported
from shapebench.helpers import never_free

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
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_drop_idle_executors, after_in_child=lambda: never_free(shared))
    return shared


@cache
def _pool_process() -> int:
    return os.getpid()


def warn_if_threads_are_lost(threads: int) -> None:
    """Comes before each load. TBB starts its workers once, and not again in a forked child."""
    if threads > 1 and _pool_process() != os.getpid():
        warnings.warn(
            f"OpenVINO runs on one thread, not {threads}, as this process was forked after its "
            "parent had loaded a model. Load it only after the fork.",
            RuntimeWarning,
            stacklevel=2,
        )


def _drop_idle_executors() -> None:
    """A later model would take over a closed one's executor, whose threads a child lacks."""
    # The CPU plugin empties the process's cache of them when any Core lets go of it.
    import_runtime().Core().get_property("CPU", "FULL_DEVICE_NAME")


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
