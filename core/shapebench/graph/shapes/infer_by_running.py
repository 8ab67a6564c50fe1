"""Shapes from a real run of one node on zeros, where rules are missing or not to be trusted.

That is sound only if no unknown value has a say in the sizes.
"""

import math

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, op, operands, results
from shapebench.graph.operators import SIZED_BY
from shapebench.graph.shapes.runtime import run_alone
from shapebench.graph.shapes.schemas import Typed, question, schema
from shapebench.graph.shapes.sizes import is_static
from shapebench.graph.shapes.state import InferenceState

_MOST_ELEMENTS = 2**24
_MAY_BE_SIZES = (ir.DataType.INT32, ir.DataType.INT64)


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
    if not _is_sound(node, state):
        return None
    known = [state.small(value) for value in operands(node)]
    contents = tuple(None if array is None else array.tobytes() for array in known)
    key = "trial", question(node, state), contents
    if key not in state.memo:
        pairs = zip(operands(node), known, strict=True)
        arrays = [_zeros(value, state) if array is None else array for value, array in pairs]
        found = run_alone(node, arrays, state)
        state.memo[key] = found and [
            Typed(ir.TensorType(ir.DataType.from_numpy(array.dtype)), array.shape)
            for array in found
        ]
    if not state.memo[key]:
        return None
    by_output = dict(zip(results(node), state.memo[key], strict=True))
    return [by_output.get(value, Typed()) for value in node.outputs]


def _zeros(value: ir.Value, state: InferenceState) -> Array:
    assert value.dtype is not None
    return np.zeros(state.shape(value) or (), value.dtype.numpy())


def _is_sound(node: ir.Node, state: InferenceState) -> bool:
    deciding = SIZED_BY.get(op(node))
    documented = schema(node.op_type, state.opsets.get(node.domain, 1), node.domain) is not None
    elements = 0
    for place, value in enumerate(node.inputs):
        if value is None:
            continue
        dims = state.shape(value)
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
