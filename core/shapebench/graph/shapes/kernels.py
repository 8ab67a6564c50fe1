"""The operators that shape arithmetic is made of, in NumPy, with ONNX's semantics.

A kernel takes the node, its inputs' arrays and its first output's shape. It returns None where it
would not be exact, or would disagree with a real run.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, read
from shapebench.graph.shapes import slices
from shapebench.graph.shapes.state import InferenceState

Kernel = Callable[[ir.Node, Sequence[Array], tuple[int, ...], InferenceState], Any]


def _slice(
    node: ir.Node, arrays: Sequence[Array], dims: tuple[int, ...], state: InferenceState
) -> Any:
    data = arrays[0]
    for axis, cut in (slices.cuts(node, data.ndim, state) or {}).items():
        if not all(isinstance(part, int) for part in cut):
            return None
        taken = cut.indices(data.shape[axis])
        data = np.take(data, np.fromiter(taken, np.int64, len(taken)), axis)
    return data


def _gather(
    node: ir.Node, arrays: Sequence[Array], dims: tuple[int, ...], state: InferenceState
) -> Any:
    data, indices = arrays
    if not state.is_known(node.inputs[1]) and indices.dtype == object:
        return None
    taken = np.take(data, indices.astype(np.int64).ravel(), attribute(node, "axis", 0))
    return taken.reshape(dims)


def _fill(
    node: ir.Node, arrays: Sequence[Array], dims: tuple[int, ...], state: InferenceState
) -> Any:
    tensor = attribute(node, "value")
    value = np.zeros((), np.float32) if tensor is None else read(tensor).reshape(())
    return np.broadcast_to(value, dims)


def _divide(
    node: ir.Node, arrays: Sequence[Array], dims: tuple[int, ...], state: InferenceState
) -> Any:
    dividend, divisor = arrays
    if dividend.dtype.kind == "f":
        return dividend / divisor
    if _traps(dividend, divisor):
        return None
    return (dividend - np.fmod(dividend, divisor)) // divisor  # Toward zero, where // floors.


def _modulo(
    node: ir.Node, arrays: Sequence[Array], dims: tuple[int, ...], state: InferenceState
) -> Any:
    if arrays[0].dtype.kind != "f" and _traps(*arrays):
        return None
    return np.fmod(*arrays) if attribute(node, "fmod", 0) else np.mod(*arrays)


def _traps(dividend: Array, divisor: Array) -> bool:
    """Whether an integer division is undefined, and might stop the process that tries it."""
    overflows = (dividend == np.iinfo(dividend.dtype).min) & (divisor == -1)
    return bool(np.any(divisor == 0) or np.any(overflows))


def _range(
    node: ir.Node, arrays: Sequence[Array], dims: tuple[int, ...], state: InferenceState
) -> Any:
    start, _, step = (array.reshape(()) for array in arrays)
    exact = start + np.arange(dims[0]).astype(start.dtype) * step
    if start.dtype.kind != "f" or not exact.size:
        return exact
    # A real run adds the step again and again, which drifts from what the specification says.
    added = np.cumsum(np.concatenate([[start], np.full(dims[0] - 1, step)]), dtype=start.dtype)
    return added if np.abs(added - exact).max() <= 1e-5 * np.abs(exact).max() else None


def _plain(function: Callable[..., Any]) -> Kernel:
    return lambda node, arrays, dims, state: function(*arrays)


def _folded(function: Callable[..., Any]) -> Kernel:
    return lambda node, arrays, dims, state: reduce(function, arrays)


MOVING: dict[str, Kernel] = {
    **dict.fromkeys(
        ["Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"],
        lambda node, arrays, dims, state: arrays[0].reshape(dims),
    ),
    "Concat": lambda node, arrays, dims, state: np.concatenate(arrays, attribute(node, "axis", 1)),
    "ConstantOfShape": _fill,
    "Expand": lambda node, arrays, dims, state: np.broadcast_to(arrays[0], dims),
    "Gather": _gather,
    "Slice": _slice,
    "Transpose": lambda node, arrays, dims, state: np.transpose(arrays[0], attribute(node, "perm")),
}
"""These only move elements about, so they take arrays of any type, symbolic sizes included."""

COMPUTING: dict[str, Kernel] = {
    "Abs": _plain(np.abs),
    "Add": _plain(np.add),
    "And": _plain(np.logical_and),
    "Ceil": _plain(np.ceil),
    "Div": _divide,
    "Equal": _plain(np.equal),
    "Floor": _plain(np.floor),
    "Greater": _plain(np.greater),
    "GreaterOrEqual": _plain(np.greater_equal),
    "Less": _plain(np.less),
    "LessOrEqual": _plain(np.less_equal),
    "Max": _folded(np.maximum),
    "Min": _folded(np.minimum),
    "Mod": _modulo,
    "Mul": _plain(np.multiply),
    "Neg": _plain(np.negative),
    "Not": _plain(np.logical_not),
    "Or": _plain(np.logical_or),
    "Range": _range,
    "Sqrt": _plain(np.sqrt),
    "Sub": _plain(np.subtract),
    "Where": _plain(np.where),
}
"""These take NumPy's own types."""
