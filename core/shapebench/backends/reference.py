"""ONNX Runtime gives the right outputs, and runs the untouched model. Only this module knows so,
and only it names that backend's options.
"""

from collections.abc import Mapping, Sequence

from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import BackendSpec, choose

NAME = "onnxruntime"
_AS_IT_IS = {"aot": "false"}
_PLACEMENT = ("provider", "provider_options", "cpu_fallback", "soc", "python")


def unoptimized() -> BackendSpec:
    return choose(NAME).changed({**_AS_IT_IS, "optimize": "none"})


def is_reference(backend: BackendSpec) -> bool:
    return backend.name == NAME


def for_original(backends: Sequence[BackendSpec]) -> BackendSpec | None:
    """What opens the user's file as it is, on the device where they asked for ONNX Runtime."""
    if (first := next(filter(is_reference, backends), None)) is None:
        return None
    placement = {key: value for key, value in first.options.items() if key in _PLACEMENT}
    return BackendSpec(first.name, first.target, placement | _AS_IT_IS)


def opens_original(backend: BackendInfo) -> bool:
    return is_reference(backend.spec) and not backend.ahead_of_time


def row_options(backend: BackendInfo) -> Mapping[str, str]:
    """Those in a row's id. The build, `original`, already says that the file is as it was."""
    implied = _AS_IT_IS if opens_original(backend) else {}
    return {key: value for key, value in backend.spec.options.items() if key not in implied}
