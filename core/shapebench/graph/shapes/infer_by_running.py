"""Shapes from a real run of one node on zeros, where rules are missing or not to be trusted.

That is sound only if no unknown value has a say in the sizes.
"""

import math
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, op, operands, results
from shapebench.graph.operators import SIZED_BY
from shapebench.graph.shapes.runtime import run_alone
from shapebench.graph.shapes.schemas import Typed, question, schema
from shapebench.graph.shapes.sizes import Dims, Size, is_static
from shapebench.graph.shapes.state import InferenceState

_MOST_ELEMENTS = 2**24
_EXAMPLE_SIZE = 64
_MAY_BE_SIZES = (ir.DataType.INT32, ir.DataType.INT64)

Shapes = Mapping[ir.Value, Dims | None]


def is_disputed(node: ir.Node) -> bool:
    """Whether a rule's answer for this node is known to be wrong at times."""
    name = op(node)
    if name == "ConvTranspose":
        return (
            "output_shape" in node.attributes or attribute(node, "auto_pad", "NOTSET") != "NOTSET"
        )
    if name == "Resize":
        return bool(attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch")
    return node.domain == "com.microsoft" or name in ("MaxUnpool", "STFT", "DFT")


def try_out(node: ir.Node, state: InferenceState) -> list[Typed] | None:
    return _run(node, {value: state.shape(value) for value in operands(node)}, state)


def runs_at_some_size(node: ir.Node, state: InferenceState) -> list[Typed] | None:
    """Overrules a schema that objects while sizes are open. It tells only types and ranks."""
    shapes = {value: state.shape(value) for value in operands(node)}
    found = _run(
        node, {v: dims and tuple(map(_example, dims)) for v, dims in shapes.items()}, state
    )
    return found and [Typed(kind, dims and (None,) * len(dims)) for kind, dims in found]


def _example(size: Size) -> int:
    if size is None or isinstance(size, int):
        return _EXAMPLE_SIZE if size is None else size
    return max(0, int(size.subs(dict.fromkeys(size.free_symbols, _EXAMPLE_SIZE))))


def _run(node: ir.Node, shapes: Shapes, state: InferenceState) -> list[Typed] | None:
    if not _is_sound(node, shapes, state):
        return None
    known = [state.small(value) for value in operands(node)]
    contents = tuple(None if array is None else array.tobytes() for array in known)
    key = "trial", question(node, state), contents
    if key not in state.memo:
        pairs = zip(operands(node), known, strict=True)
        arrays = [_zeros(value, shapes) if array is None else array for value, array in pairs]
        found = run_alone(node, arrays, state)
        state.memo[key] = found and [
            Typed(ir.TensorType(ir.DataType.from_numpy(array.dtype)), array.shape)
            for array in found
        ]
    if not state.memo[key]:
        return None
    by_output = dict(zip(results(node), state.memo[key], strict=True))
    return [by_output.get(value, Typed()) for value in node.outputs]


def _zeros(value: ir.Value, shapes: Shapes) -> Array:
    assert value.dtype is not None
    return np.zeros(shapes[value] or (), value.dtype.numpy())


def _is_sound(node: ir.Node, shapes: Shapes, state: InferenceState) -> bool:
    deciding = SIZED_BY.get(op(node))
    documented = schema(node.op_type, state.opsets.get(node.domain, 1), node.domain) is not None
    elements = 0
    for place, value in enumerate(node.inputs):
        if value is None:
            continue
        dims = shapes[value]
        if not isinstance(value.type, ir.TensorType) or value.dtype == ir.DataType.STRING:
            return False
        if dims is None or not is_static(dims):
            return False
        elements += math.prod(dims)
        if deciding is not None:
            decides = place in deciding
        else:
            decides = not documented and value.dtype in _MAY_BE_SIZES
        if decides and state.small(value) is None:
            return False
    return elements <= _MOST_ELEMENTS
