"""Give a decoder a cache of one size, which it reads in place.

Its real tokens are the last in the cache, so all that a graph works out from their distances stays
right. What remains is to hide the padding, and to tell it the true positions.
"""

import functools

import numpy as np
import onnx_ir as ir

from shapebench.graph.binding import PaddedCache
from shapebench.graph.fused.group_query import on_padded_cache
from shapebench.graph.nodes import attribute, op, operand, required, stored
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.passes.lower_fused import lowering
from shapebench.graph.passes.split_attention import appended_to, splitting
from shapebench.graph.rewriter import Pass

GROUP_QUERY = "com.microsoft.GroupQueryAttention"
OTHER_ATTENTION = ("com.microsoft.MultiHeadAttention", "com.microsoft.FusedMatMul")
MOST_OFFSET = 2
"""Some tables of positions start with rows that are never used."""


def pad_cache(graph: ir.Graph, cache: PaddedCache) -> list[Pass]:
    """Change the graph's inputs and outputs, and return the passes that do the rest."""
    inputs = {value.name: value for value in graph.inputs}
    added = [name for name in (cache.mask, cache.positions) if name not in inputs]
    for name in added:
        inputs[name] = ir.Value(name=name, type=ir.TensorType(ir.DataType.INT64))
        graph.inputs.append(inputs[name])
    mask, positions = inputs[cache.mask], inputs[cache.positions]
    axes = {inputs[past]: axis for past, (_, axis) in cache.tensors.items()}
    _give_new_entries(graph, cache)

    def take_new_entries(node: ir.Node, edit: Editor) -> Replacement:
        whole = appended_to(required(node), axes)
        if whole is None or edit.state.ints(node, 3, "axes") != [axes[whole[0]]]:
            return None
        shape, is_tail = edit.state.shape, edit.state.ints(node, 1, "starts") == [-cache.tokens]
        return whole[1] if is_tail and shape(node.outputs[0]) == shape(whole[1]) else None

    def look_up_positions(node: ir.Node, edit: Editor) -> Replacement:
        return _true_positions(node, edit, cache, positions)

    rule = functools.partial(on_padded_cache, mask=mask, positions=positions)
    return [
        Pass(lowering(None, {GROUP_QUERY: rule}), [GROUP_QUERY], early=True),
        Pass(lowering(None), OTHER_ATTENTION, early=True),
        Pass(take_new_entries, ["Slice"]),
        Pass(splitting(axes, mask if cache.mask in added else None), ["MatMul"]),
        Pass(_drop_nan_guard, ["Where"]),
        Pass(look_up_positions, ["Gather", "Slice"] * (cache.positions in added)),
    ]


def _give_new_entries(graph: ir.Graph, cache: PaddedCache) -> None:
    axes = dict(cache.tensors.values())
    for place, whole in enumerate(graph.outputs):
        if (name := whole.name or "") not in axes:
            continue
        numbers = (-cache.tokens, cache.slots + cache.tokens, axes[name])
        bounds = [ir.node("Constant", [], {"value": ir.tensor(np.array([n]))}) for n in numbers]
        tail = ir.node("Slice", [whole, *(each.outputs[0] for each in bounds)])
        whole.name = f"{name}/whole"
        graph.extend([*bounds, tail])
        graph.outputs[place] = new = tail.outputs[0]
        new.name, new.type = name, whole.type


def _drop_nan_guard(node: ir.Node, edit: Editor) -> Replacement:
    """PyTorch zeroes the weights of a token that may see nothing, at a fifth of a chunk's time.
    Here each token sees at least itself.
    """
    test, weights = required(node).producer(), required(node, 2)
    if test is None or op(test) != "IsNaN" or required(test) is not weights:
        return None
    source, shape = weights.producer(), edit.state.shape
    is_guard = source and op(source) == "Softmax" and shape(weights) == shape(node.outputs[0])
    return weights if is_guard else None


def _true_positions(
    node: ir.Node, edit: Editor, cache: PaddedCache, positions: ir.Value
) -> Replacement:
    """A lookup in a table of positions, by the size of the cache, now goes by the input."""
    table, state = stored(required(node)), edit.state
    if table is None or len(table.shape) != 2 or not table.dtype.is_floating_point():
        return None
    if op(node) == "Gather":
        rows = state.small(operand(node, 1)) if attribute(node, "axis", 0) == 0 else None
    else:
        start, shape = state.ints(node, 1, "starts"), state.shape(node.outputs[0])
        is_rows = start and shape == (cache.tokens, table.shape[1])
        rows = np.arange(cache.tokens) + start[0] if start and is_rows else None
    if rows is None or rows.size != cache.tokens:
        return None
    offset, *others = set((rows.ravel() - np.arange(cache.tokens) - cache.slots).tolist())
    if others or not 0 <= offset <= MOST_OFFSET:
        return None
    true = edit.add("Add", edit.add("Reshape", positions, edit.ints(rows.shape)), edit.ints(offset))
    return edit.add("Gather", required(node), true)
