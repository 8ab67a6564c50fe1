"""Rotary position embeddings."""

import onnx_ir as ir

from shapebench.graph.fused.expansion import Declined, Expansion
from shapebench.graph.fused.heads import head_size, join_heads, split_heads


def rotary_embedding(node: Expansion) -> ir.Value:
    x, positions, tables = node.input(0), node.input(1), (node.input(2), node.input(3))
    node.allow(scale=1.0, is_packed_batching=0)
    has_heads, width = len(node.shape(x, 3, 4)) == 4, node.width(x)
    turned, heads = node.attribute("rotary_embedding_dim", 0), node.attribute("num_heads", 0)
    if turned not in (0, 2 * node.width(tables[0])):
        raise Declined("tables that are wider than what it turns")
    if len(node.shape(positions, 0, 1, 2)) < 2:  # That of the first token.
        tokens = node.count(node.size(x, 2 if has_heads else 1))
        positions = node.unsqueeze(node.add("Add", tokens, positions), 0)
    interleaved = node.attribute("interleaved", 0)
    if has_heads:
        return rotate(node, x, width, positions, tables, interleaved)
    size = head_size(width, heads) if turned else 2 * node.width(tables[0])
    x = split_heads(node, x, head_size(width, size), size)
    return join_heads(node, rotate(node, x, size, positions, tables, interleaved), width)


def rotate(
    node: Expansion,
    heads: ir.Value,
    size: int,
    positions: ir.Value,
    tables: tuple[ir.Value, ir.Value],
    interleaved: bool,
) -> ir.Value:
    """Turn as many pairs of features as the tables of cosines and sines are wide."""
    pairs, rest = node.width(tables[0]), []
    if 2 * pairs > size:
        raise Declined("tables that are wider than a head")
    if 2 * pairs < size:
        heads, *rest = node.split(heads, [2 * pairs, size - 2 * pairs], -1)
    # The form that exporters write. OpenVINO fuses the one on two halves wrongly.
    cos, sin = (node.unsqueeze(node.add("Gather", table, positions), 1) for table in tables)
    if interleaved:
        cos, sin = (_woven(node, each, each, pairs) for each in (cos, sin))
        x, y = (node.add("Slice", heads, [first], [2 * pairs], [3], [2]) for first in (0, 1))
        quarter = _woven(node, node.add("Neg", y), x, pairs)
    else:
        cos, sin = (node.add("Concat", each, each, axis=-1) for each in (cos, sin))
        x, y = (node.add("Slice", heads, [first], [first + pairs], [3]) for first in (0, pairs))
        quarter = node.add("Concat", node.add("Neg", y), x, axis=-1)
    turned = node.add("Add", node.add("Mul", heads, cos), node.add("Mul", quarter, sin))
    return node.add("Concat", turned, *rest, axis=-1) if rest else turned


def _woven(node: Expansion, even: ir.Value, odd: ir.Value, pairs: int) -> ir.Value:
    return node.reshape(node.edit.stack([even, odd], 4), 0, 0, 0, 2 * pairs)
