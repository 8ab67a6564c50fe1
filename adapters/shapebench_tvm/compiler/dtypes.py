"""ONNX's element types, as kernels hold them."""

import onnx_ir as ir

from shapebench.backend import Unsupported

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_STORED = {"bool", "float16", "float32", "float64", *_INTEGERS}


def stored(code: int | None) -> str:
    """The type of an input or an output."""
    kind = ir.DataType(code or 0)
    if kind is ir.DataType.UNDEFINED or kind.numpy().name not in _STORED:
        raise Unsupported(f"it has no tensors of type {kind.name.lower()}")
    return str(kind.numpy().name)


def computed(code: int | None) -> str:
    """The type in between. Few CPUs have float16 arithmetic, and long sums in it are poor."""
    return "float32" if (name := stored(code)) == "float16" else name


def of_constant(code: int) -> str:
    """Weights of 4 bits are only ever widened, so bytes can hold them."""
    return "int8" if code in (ir.DataType.INT4, ir.DataType.UINT4) else computed(code)
