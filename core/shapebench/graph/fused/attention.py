"""Attention whose cache, if it has one, grows by each call's tokens."""

from collections.abc import Sequence

import onnx_ir as ir

from shapebench.graph.fused.expansion import Declined, Expansion
from shapebench.graph.fused.heads import (
    head_size,
    hiding,
    join_heads,
    scale_of,
    similarity,
    split_heads,
)
from shapebench.graph.fused.products import integer_product
from shapebench.graph.shapes.sizes import Size, is_static


def attention(node: Expansion) -> list[ir.Value]:
    tokens, weights, bias = node.input(0), node.input(1), node.optional(2)
    widths = node.attribute("qkv_hidden_sizes", [node.width(weights) // 3] * 3)
    # A product for each, as compilers look for that.
    parts = [node.add("MatMul", tokens, part) for part in node.split(weights, widths, 1)]
    parts = _biased(node, parts, bias, widths)
    return _projected(node, parts, widths, node.optional(3), node.optional(4), node.optional(5))


def quantized_attention(node: Expansion) -> list[ir.Value]:
    tokens = node.input(0), node.input(3), node.optional(6)
    weights = node.input(1), node.input(4), node.optional(7)
    widths = [node.width(weights[0]) // 3] * 3
    parts = node.split(node.plus(integer_product(node, tokens, weights), node.input(2)), widths, 2)
    return _projected(node, parts, widths, node.optional(5), node.optional(8), None)


def multi_head_attention(node: Expansion) -> list[ir.Value | None]:
    query, key, value = map(node.input, range(3))
    heads, bias = node.attribute("num_heads"), node.optional(3)
    length, has_heads = node.shape(query, 3)[1], len(node.shape(key, 3, 4)) == 4
    widths = [node.width(query), node.width(query), node.width(value) * (heads if has_heads else 1)]
    if node.attribute("unidirectional", 0) and node.shape(key)[-2] != length:
        raise Declined("a causal mask over other tokens than its own")
    # Keys and values that have heads are cross-attention's, and got their bias with those.
    flat = [query] if has_heads else [query, key, value]
    q, *rest = _with_heads(node, _biased(node, flat, bias, widths), widths)
    k, v = rest or (key, value)
    if not has_heads and (past_key := node.optional(6)):
        k = node.add("Concat", past_key, k, axis=2)
        v = node.add("Concat", node.input(7), v, axis=2)
    masks = _padding(node, node.optional(4), k, node.shape(query)[0]), node.optional(5)
    result = _attend(node, (q, k, v), widths, masks)
    return [result] if has_heads else [result, k, v]


def _projected(
    node: Expansion,
    parts: Sequence[ir.Value],
    widths: Sequence[int],
    mask: ir.Value | None,
    past: ir.Value | None,
    bias: ir.Value | None,
) -> list[ir.Value]:
    """Keys and values share one cache here."""
    node.allow(do_rotary=0, rotary_embedding_dim=0, past_present_share_buffer=0)
    q, k, v = _with_heads(node, parts, widths)
    if past:
        k = node.add("Concat", node.add("Gather", past, 0), k, axis=2)
        v = node.add("Concat", node.add("Gather", past, 1), v, axis=2)
    padding = _padding(node, mask, k, node.shape(node.input(0), 3)[0])
    result = _attend(node, (q, k, v), widths, (padding, bias))
    return [result, node.edit.stack([k, v], 0)] if widths[1] == widths[2] else [result]


def _biased(
    node: Expansion, parts: list[ir.Value], bias: ir.Value | None, widths: Sequence[int]
) -> list[ir.Value]:
    if bias is None:
        return parts
    return [node.plus(*pair) for pair in zip(parts, node.split(bias, widths, 0), strict=False)]


def _with_heads(
    node: Expansion, parts: Sequence[ir.Value], widths: Sequence[int]
) -> list[ir.Value]:
    heads = node.attribute("num_heads")
    pairs = zip(parts, widths, strict=False)
    return [split_heads(node, part, heads, head_size(width, heads)) for part, width in pairs]


def _padding(
    node: Expansion, mask: ir.Value | None, keys: ir.Value, batch: Size
) -> ir.Value | None:
    """What to add to the scores. A mask holds flags, or each row's end and then its start."""
    fill = node.attribute("mask_filter_value", -10000.0)
    if mask is None:
        return None
    dims, mask = node.shape(mask, 1, 2, 3), node.cast(mask, ir.DataType.INT64)
    if len(dims) > 1:
        visible = node.unsqueeze(node.add("Greater", mask, 0), *range(1, 5 - len(dims)))
    else:
        if is_static((*dims, batch)) and dims[0] not in (batch, 2 * batch):
            raise Declined(f"a mask of {dims[0]} numbers")
        padded = node.add(
            "Concat", mask, node.add("Sub", mask, mask), axis=0
        )  # Starts default to 0.
        bounds = node.reshape(padded, -1, node.size(keys, 0), 1, 1, 1)
        slots = node.count(node.size(keys, 2))
        inside, early = (node.add("Less", slots, node.add("Gather", bounds, row)) for row in (0, 1))
        visible = node.add("And", inside, node.add("Not", early))
    dtype = _real_type(node)
    return node.add("Where", visible, node.constant(0, dtype), node.constant(fill, dtype))


def _attend(
    node: Expansion,
    parts: tuple[ir.Value, ir.Value, ir.Value],
    widths: Sequence[int],
    masks: Sequence[ir.Value | None],
) -> ir.Value:
    (q, k, v), dtype = parts, _real_type(node)
    scale = scale_of(node, head_size(widths[0], node.attribute("num_heads")))
    scores = node.add("Mul", similarity(node, q, k), node.constant(scale, dtype))
    for mask in masks:
        scores = node.plus(scores, mask)
    if node.attribute("unidirectional", 0):
        new, every = node.size(q, 2), node.size(k, 2)
        places = node.add("Add", node.count(new), node.add("Sub", every, new))
        later = node.add("Greater", node.count(every), node.unsqueeze(places, 1))
        scores = node.plus(scores, hiding(node, later, dtype))
    mixed = node.add("MatMul", node.add("Softmax", scores, axis=3), v)
    return join_heads(node, mixed, widths[2])


def _real_type(node: Expansion) -> ir.DataType:
    """That of the tokens, or of the bias if they are quantized."""
    dtype = node.dtype(node.input(0))
    return dtype if dtype.is_floating_point() else node.dtype(node.input(2))
