"""Importing ONNX Runtime, and reading its errors."""

import os
import re
from typing import Any

from shapebench.backend import Unsupported

# Status codes, and C++ locations with the signatures that follow them.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Load model from .*? failed:"
    r"|Exception during initialization: |Fatal error: "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^()\n]*::[^()\n]*(\((?:[^()]|\([^()]*\))*\))+(?:::<lambda.*?>)?"
    r"(?: const)?(?: \[with .*?\])?|\w+) "
)
_IN_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node. Name:('.*?') Status Message:"
)
_DECLINED = re.compile(
    "NOT_IMPLEMENTED|is not a registered function/op|No Op registered|Unsupported model IR version"
    "|only \\*guarantees\\* support"
)


def import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def explained(error: Exception) -> Exception:
    """The same error, reduced to its cause."""
    text = str(error)
    cause = _IN_NODE.sub(r"\1 \2:", _NOISE.sub("", text)).replace(" '':", ":")
    cause = " ".join(cause.split()) or type(error).__name__
    return Unsupported(cause) if _DECLINED.search(text) else RuntimeError(cause)
