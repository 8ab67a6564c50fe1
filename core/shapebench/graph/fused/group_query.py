"""GroupQueryAttention. Its cache is a buffer, which each row of a batch fills to its own length."""

from collections.abc import Callable

import onnx_ir as ir

from shapebench.graph.fused.expansion import Expansion
from shapebench.graph.fused.heads import (
    head_size,
    hiding,
    join_heads,
    scale_of,
    similarity,
    split_heads,
)
from shapebench.graph.fused.rotary import rotate

_INT64 = ir.DataType.INT64


def group_query_attention(node: Expansion) -> list[ir.Value]:
    (q, k, v), layout = _heads(node)
    new, past_key = node.size(q, 2), node.optional(3)
    total = node.add("Gather", node.reshape(node.cast(node.input(6), _INT64), 1), 0)

    # Per row, as [batch, 1]. A first prompt may be padded, and so have fewer tokens than `new`.
    filled = node.add("Add", node.reshape(node.cast(node.input(5), _INT64), -1, 1), 1)
    start = node.add("Sub", _larger(node, filled, new), new)
    places = node.add("Add", start, node.count(new))
    q, k = _rotated(node, q, k, layout[1], lambda: _positions(node, places, new, total))

    slots = node.count(_larger(node, total, node.size(past_key, 2)) if past_key else total)
    k = _updated(node, past_key, k, start, slots, layout)
    v = _updated(node, node.input(4) if past_key else None, v, start, slots, layout)
    unfilled = node.add("Not", node.add("Less", slots, node.unsqueeze(filled, 1, 2)))
    return [_attend(node, q, k, v, layout, _hidden(node, places, slots, unfilled)), k, v]


def on_padded_cache(node: Expansion, mask: ir.Value, positions: ir.Value) -> list[ir.Value]:
    """The same for a cache that is padded on the left, to which the new tokens are appended."""
    (q, k, v), layout = _heads(node)
    for place in (5, 6):  # The lengths, for which the mask stands in.
        node.optional(place)
    q, k = _rotated(node, q, k, layout[1], lambda: positions)
    places = node.add("Add", node.count(node.size(q, 2)), node.size(node.input(3), 2))
    k, v = (node.add("Concat", node.input(n), new, axis=2) for n, new in ((3, k), (4, v)))
    padding = node.unsqueeze(node.add("Not", node.cast(mask, ir.DataType.BOOL)), 1, 2)
    hidden = _hidden(node, node.unsqueeze(places, 0), node.count(node.size(k, 2)), padding)
    return [_attend(node, q, k, v, layout, hidden), k, v]


def _rotated(
    node: Expansion, q: ir.Value, k: ir.Value, size: int, positions: Callable[[], ir.Value]
) -> list[ir.Value]:
    interleaved = node.attribute("rotary_interleaved", 0)
    for place in (7, 8, 9):  # These are idle without do_rotary.
        node.optional(place)
    if not node.attribute("do_rotary", 0):
        return [q, k]
    tables, at = (node.input(7), node.input(8)), positions()
    return [rotate(node, each, size, at, tables, interleaved) for each in (q, k)]


def _attend(
    node: Expansion,
    q: ir.Value,
    k: ir.Value,
    v: ir.Value,
    layout: tuple[int, int],
    hidden: ir.Value,
) -> ir.Value:
    """The heads of a group are stacked as more tokens, so that the cache is not repeated."""
    heads, (groups, size), new = node.attribute("num_heads"), layout, node.size(q, 2)
    stacked = node.add("Mul", new, head_size(heads, groups))
    scores = similarity(node, node.reshape(q, 0, groups, stacked, size), k)
    scores = node.add("Mul", node.reshape(scores, 0, heads, new, 0), scale_of(node, size))
    if cap := node.attribute("softcap", 0.0):
        scores = node.add("Mul", node.add("Tanh", node.add("Div", scores, cap)), cap)
    weights = _weights(node, node.plus(scores, node.optional(10)), hidden)
    weights = node.reshape(weights, 0, groups, stacked, 0)
    mixed = node.reshape(node.add("MatMul", weights, v), 0, heads, new, size)
    return join_heads(node, mixed, heads * size)


def _larger(node: Expansion, first: ir.Value, second: ir.Value) -> ir.Value:
    if node.opset >= 12:  # Before that, Max takes no integers.
        return node.add("Max", first, second)
    return node.add("Where", node.add("Less", first, second), second, first)


def _heads(node: Expansion) -> tuple[list[ir.Value], tuple[int, int]]:
    """Queries, keys and values; then the number of groups, and the size of a head."""
    node.allow(causal=1, qk_output=0, sliding_window_cache=0, kv_cache_bit_width=0)
    node.allow(k_quant_type="NONE", v_quant_type="NONE")
    node.given("qk_norm_epsilon")  # It goes with inputs that are declined.
    heads, groups = node.attribute("num_heads"), node.attribute("kv_num_heads")
    query, counts = node.input(0), (heads, groups, groups)
    node.shape(query, 3)
    if key := node.optional(1):
        size, parts = head_size(node.width(query), heads), [query, key, node.input(2)]
    else:
        size = head_size(node.width(query), sum(counts))
        parts = list(node.split(query, [count * size for count in counts], 2))
    split = [split_heads(node, *pair, size) for pair in zip(parts, counts, strict=True)]
    return split, (groups, size)


def _positions(node: Expansion, places: ir.Value, new: ir.Value, total: ir.Value) -> ir.Value:
    if not (given := node.optional(9)):
        return places
    # In a first prompt the kernel reads only the first of them, and counts on from there.
    counted = node.add("Add", node.add("Gather", node.reshape(given, -1), 0), places)
    return node.add("Where", node.add("Equal", new, total), counted, given)


def _updated(
    node: Expansion,
    past: ir.Value | None,
    new: ir.Value,
    start: ir.Value,
    slots: ir.Value,
    layout: tuple[int, int],
) -> ir.Value:
    """The past up to `start`, then the new tokens, then zeros: one Gather of whole rows."""
    groups, size = layout
    rows = node.add("Pad", new, [0, 0, 0, 0, 0, 0, 1, 0])
    # Every layer has these sizes, so the indices are computed once for all of them.
    count, offset = node.size(new, 2), node.edit.ints(0)
    if past:
        rows, offset = node.add("Concat", past, rows, axis=2), node.size(past, 2)
    since = node.add("Sub", slots, start)
    fresh = node.add("Add", node.add("Where", node.add("Less", since, count), since, count), offset)
    source = node.add("Where", node.add("Less", since, 0), slots, fresh)
    buffers = node.reshape(node.count(node.add("Mul", node.size(new, 0), groups)), -1, groups, 1)
    firsts = node.add("Mul", buffers, node.size(rows, 2))
    indices = node.add("Add", firsts, node.unsqueeze(source, 1))
    return node.add("Gather", node.reshape(rows, -1, size), indices)


def _hidden(node: Expansion, places: ir.Value, slots: ir.Value, unfilled: ir.Value) -> ir.Value:
    back = node.add("Sub", node.unsqueeze(places, 1, 3), slots)
    hidden = node.add("Or", node.add("Less", back, 0), unfilled)
    if (window := node.attribute("local_window_size", -1)) < 0:
        return hidden
    return node.add("Or", hidden, node.add("Greater", back, window - 1))


def _weights(node: Expansion, scores: ir.Value, hidden: ir.Value) -> ir.Value:
    weights = _softmax(node, node.plus(scores, hiding(node, hidden, node.dtype(node.input(0)))))
    if node.attribute("local_window_size", -1) < 0:
        return weights
    # A window may lie wholly in the padding, and its token then gets zeros.
    return node.add("Where", hidden, 0.0, weights)


def _softmax(node: Expansion, scores: ir.Value) -> ir.Value:
    """A sink is one more score in each row, whose weight goes nowhere. Smooth means one of 0."""
    sinks, smooth = node.optional(11), node.attribute("smooth_softmax", 0) == 1
    if not (sinks or smooth):
        return node.add("Softmax", scores, axis=3)
    if sinks:
        scores = node.add("Sub", scores, node.unsqueeze(sinks, 1, 2))
    weights = node.add("Softmax", node.add("Pad", scores, [0, 0, 0, 0, 0, 0, 0, 1]), axis=3)
    return node.add("Slice", weights, [0], [-1], [3])
