"""What the kinds of attention share. Heads are laid out [batch, head, token, feature]."""

import math

import onnx_ir as ir

from shapebench.graph.fused.expansion import Declined, Expansion


def head_size(width: int, heads: int) -> int:
    if heads <= 0 or width % heads:
        raise Declined(f"{heads} heads for {width} features")
    return width // heads


def split_heads(node: Expansion, tokens: ir.Value, heads: int, size: int) -> ir.Value:
    return node.add("Transpose", node.reshape(tokens, 0, 0, heads, size), perm=[0, 2, 1, 3])


def join_heads(node: Expansion, heads: ir.Value, width: int) -> ir.Value:
    return node.reshape(node.add("Transpose", heads, perm=[0, 2, 1, 3]), 0, 0, width)


def scale_of(node: Expansion, size: int) -> float:
    return node.attribute("scale", 0.0) or 1 / math.sqrt(size)


def similarity(node: Expansion, queries: ir.Value, keys: ir.Value) -> ir.Value:
    return node.add("MatMul", queries, node.add("Transpose", keys, perm=[0, 1, 3, 2]))


def hiding(node: Expansion, hidden: ir.Value, dtype: ir.DataType) -> ir.Value:
    """What to add to the scores so that those at `hidden` get no weight."""
    return node.add("Where", hidden, node.constant(dtype.min, dtype), node.constant(0, dtype))
