"""Where a graph computes with quantized numbers, or leaves a runtime free to."""

import onnx_ir as ir

from shapebench.graph.nodes import op, operands, required
from shapebench.graph.operators import COPYING

_ACTIVATIONS = ("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm", "QAttention")
_PACKED_WEIGHTS = ("MatMulNBits", "MatMulBnb4", "MatMulFpQ4", "QMoE")
_PRODUCTS = ("MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum")


def quantizes_activations(node: ir.Node) -> bool:
    return node.op_type.startswith(_ACTIVATIONS) or "Integer" in node.op_type


def has_quantized_weights(node: ir.Node) -> bool:
    """Of a product. A runtime may quantize its other operand too, as that is faster."""
    if op(node) not in _PRODUCTS:
        return node.op_type in _PACKED_WEIGHTS
    return any(op(origin(value)) == "DequantizeLinear" for value in operands(node))


def is_quantizing(node: ir.Node) -> bool:
    return quantizes_activations(node) or has_quantized_weights(node)


def quantizer_of(value: ir.Value) -> ir.Node | None:
    """The node whose quantized numbers these are."""
    node = origin(value)
    is_integer = value.dtype is not None and value.dtype.is_integer()
    return node if node and is_integer and quantizes_activations(node) else None


def origin(value: ir.Value) -> ir.Node | None:
    """The last node that did more to its values than move them."""
    while op(node := value.producer()) in COPYING - {"Shape", "Size"}:
        assert node is not None
        value = required(node)
    return node
