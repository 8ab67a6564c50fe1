"""Values, names and text, as C spells them."""

import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import Unsupported

_TYPES = {"float32": "float", "float64": "double", "bool": "bool"}
_PER_LINE = 8


def c_type(dtype: str) -> str:
    if dtype == "float16":
        raise Unsupported("C11 has no float16: use the float32 model")
    return _TYPES.get(dtype, f"{dtype}_t")


def number(value: Any, dtype: str) -> str:
    if "float" not in dtype:
        if value == -(2**63):
            return "INT64_MIN"
        return f"{int(value)}{'u' * (dtype == 'uint64')}"
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
    return f"{np.float32(value)!s}f" if dtype == "float32" else repr(float(value))


def constant_array(name: str, array: NDArray[Any]) -> str:
    dtype = array.dtype.name
    values = [number(value, dtype) for value in array.reshape(-1).tolist()] or ["0"]
    lines = (", ".join(values[at : at + _PER_LINE]) for at in range(0, len(values), _PER_LINE))
    return f"const {c_type(dtype)} {name}[{len(values)}] = {{\n  " + ",\n  ".join(lines) + "\n};\n"


def identifiers(prefix: str, names: Iterable[str]) -> list[str]:
    """No two are alike, even in upper case."""
    made: list[str] = []
    for name in names:
        word = f"{prefix}_{re.sub('[^a-z0-9]+', '_', name.lower()).strip('_')[:40]}"
        while word in made:
            word += f"_{len(made)}"
        made.append(word)
    return made


def string(text: str) -> str:
    """In octal wherever a character could mean more, as `?` does in a trigraph."""
    escaped = re.sub(rb"[^\w .,:'-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'


def block(head: str, lines: Iterable[str]) -> str:
    return head + " {\n" + textwrap.indent("\n".join(lines), "  ") + "\n}"
