"""Carrying symbolic sizes through the small integer tensors that shapes are computed with."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, op, operands
from shapebench.graph.shapes.kernels import MOVING
from shapebench.graph.shapes.sizes import (
    Size,
    Symbols,
    at_least,
    exact_quotient,
    is_static,
    product,
    tidy,
)
from shapebench.graph.shapes.state import SHAPE_LIKE, InferenceState

_INDEX_TYPES = (ir.DataType.INT64, ir.DataType.INT32)


def _divide(symbols: Symbols, dividend: Size, divisor: Size) -> Size:
    if isinstance(divisor, int) and divisor > 0 and at_least(dividend, 0):
        return symbols.floor_quotient(dividend, divisor)
    return exact_quotient(dividend, divisor)


def _least(symbols: Symbols, first: Size, second: Size) -> Size:
    return symbols.least(first, second) if at_least(first, 0) and at_least(second, 0) else None


def _greatest(symbols: Symbols, first: Size, second: Size) -> Size:
    if at_least(first - second, 0):
        return first
    return second if at_least(second - first, 0) else None


def _either(true: bool, false: bool) -> bool | None:
    return True if true else False if false else None


_ELEMENTWISE: dict[str, Callable[..., Size]] = {
    "Add": lambda symbols, a, b: a + b,
    "Sub": lambda symbols, a, b: a - b,
    "Mul": lambda symbols, a, b: a * b,
    "Neg": lambda symbols, a: -a,
    "Abs": lambda symbols, a: a if at_least(a, 0) else None,
    "Div": _divide,
    "Mod": lambda symbols, a, b: None if exact_quotient(a, b) is None else 0,
    "Min": _least,
    "Max": _greatest,
    "Equal": lambda symbols, a, b: _either(a == b, at_least(a - b, 1) or at_least(b - a, 1)),
    "Less": lambda symbols, a, b: _either(at_least(b - a, 1), at_least(a - b, 0)),
    "Greater": lambda symbols, a, b: _either(at_least(a - b, 1), at_least(b - a, 0)),
    "LessOrEqual": lambda symbols, a, b: _either(at_least(b - a, 0), at_least(a - b, 1)),
    "GreaterOrEqual": lambda symbols, a, b: _either(at_least(a - b, 0), at_least(b - a, 1)),
}


def propagate(node: ir.Node, state: InferenceState) -> None:
    """Note what is known of the elements of the node's output, which may be all of them."""
    output = node.outputs[0]
    dims = state.shape(output)
    if dims is None or not is_static(dims) or math.prod(dims) > SHAPE_LIKE:
        return
    if output.dtype not in (*_INDEX_TYPES, ir.DataType.BOOL):
        return
    elements = _elements(node, dims, state)
    if elements is None or elements.shape != dims:
        return
    numbers = [size for size in elements.flat if isinstance(size, int)]
    if output.dtype != ir.DataType.BOOL:
        limits = np.iinfo(output.dtype.numpy())
        if not all(limits.min <= number <= limits.max for number in numbers):
            return
    if len(numbers) == elements.size:
        state.arrays[output] = elements.astype(output.dtype.numpy())
    elif output.dtype != ir.DataType.BOOL and any(size is not None for size in elements.flat):
        state.symbolic[output] = elements


def _elements(node: ir.Node, dims: tuple[int, ...], state: InferenceState) -> Array | None:
    name, inputs = op(node), operands(node)
    if name in ("Shape", "Size") and (measured := state.shape(inputs[0])) is not None:
        window = slice(attribute(node, "start", 0), attribute(node, "end"))
        return np.array(measured[window] if name == "Shape" else product(measured), object)
    if name == "Where" and (condition := state.small(inputs[0])) is not None:
        chosen, other = state.elements(inputs[1]), state.elements(inputs[2])
        return None if chosen is None or other is None else np.where(condition, chosen, other)
    if not any(value in state.symbolic for value in inputs) and name != "Concat":
        return None
    found = [state.elements(value) for value in inputs]
    arrays = [array for array in found if array is not None]
    if len(arrays) < len(inputs):
        return None
    if name == "Cast":
        return arrays[0] if node.outputs[0].dtype in _INDEX_TYPES else None
    if name == "ReduceProd" and math.prod(dims) == 1:
        return np.full(dims, product(arrays[0].flat), object)
    if name in MOVING and name != "ConstantOfShape":
        moved: Array | None = MOVING[name](node, arrays, dims, state)
        return moved
    if name in _ELEMENTWISE and len(arrays) == (1 if name in ("Neg", "Abs") else 2):
        rule = _ELEMENTWISE[name]
        columns = zip(*(np.broadcast_to(array, dims).flat for array in arrays), strict=True)
        sizes = [None if None in each else tidy(rule(state.symbols, *each)) for each in columns]
        return np.array(sizes, object).reshape(dims)
    return None
