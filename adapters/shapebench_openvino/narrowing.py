"""OpenVINO computes 64-bit types in 32 bits, without a warning. We decline, refuse or say so."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import TensorSpec, Unsupported

WIDE_INTEGERS = ("int64", "uint64", "uint32")
"""Each of these is computed as int32."""

_TAKEN = {"bool", "bfloat16", "float16", "float32", "int8", "int16", "int32", "uint8", "uint16"}
_CAN_OVERFLOW = {
    *("Add", "Subtract", "Multiply", "Power", "BitwiseLeftShift"),
    *("MatMul", "CumSum", "ReduceSum", "ReduceProd"),
}


def decline_types(ports: Iterable[TensorSpec]) -> None:
    for port in ports:
        if port.dtype == "float64":
            raise Unsupported(f"'{port.name}' is float64, which OpenVINO computes as float32")
        # Strings would work, but abort the process when they are freed.
        if port.dtype not in _TAKEN and port.dtype not in WIDE_INTEGERS:
            raise Unsupported(f"'{port.name}' has the type {port.dtype}")


def refuse_wide_values(name: str, array: NDArray[Any]) -> None:
    # This is in the timed call. On token ids it is several times quicker than min() and max().
    if np.count_nonzero(array.astype(np.int32) != array):
        raise Unsupported(f"'{name}' holds values beyond 32 bits, which OpenVINO would cut short")


def overflow_remarks(model: Any) -> tuple[str, ...]:
    """Warnings where values that fit could still give a wrong result. Sizes are small enough."""
    from_values: set[str] = set()
    remarks = set()
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        sources = {value.get_node().get_name() for value in node.input_values()}
        if kind == "Parameter" or (kind != "ShapeOf" and sources & from_values):
            from_values.add(node.get_name())
            if kind in _CAN_OVERFLOW and node.get_element_type().get_type_name() in ("i64", "u64"):
                remarks.add("OpenVINO does this model's 64-bit integer arithmetic in 32 bits.")
            if kind in ("Divide", "FloorMod", "Mod") and node.get_element_type().is_integral():
                remarks.add("OpenVINO divides integers as float32, which is exact up to 2**24.")
    return tuple(sorted(remarks))
