"""The GELUs, in the forms that compilers recognise."""

import math

import onnx_ir as ir

from shapebench.graph.fused.expansion import Expansion


def gelu(node: Expansion) -> ir.Value:
    x = node.plus(node.input(0), node.optional(1))
    if node.opset >= 20:
        return node.add("Gelu", x)
    return _gated(node, x, node.add("Erf", node.add("Div", x, math.sqrt(2))))


def fast_gelu(node: Expansion) -> ir.Value:
    x = node.plus(node.input(0), node.optional(1))
    if node.opset >= 20:
        return node.add("Gelu", x, approximate="tanh")
    cubic = node.add("Add", x, node.add("Mul", node.add("Pow", x, 3.0), 0.044715))
    return _gated(node, x, node.add("Tanh", node.add("Mul", cubic, math.sqrt(2 / math.pi))))


def quick_gelu(node: Expansion) -> ir.Value:
    x, alpha = node.input(0), node.attribute("alpha", 1.702)
    return node.add("Mul", x, node.add("Sigmoid", x if alpha == 1 else node.add("Mul", x, alpha)))


def _gated(node: Expansion, x: ir.Value, sigmoid: ir.Value) -> ir.Value:
    return node.add("Mul", node.add("Mul", x, node.add("Add", sigmoid, 1.0)), 0.5)
