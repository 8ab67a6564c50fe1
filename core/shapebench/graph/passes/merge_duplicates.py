"""Use an earlier node's outputs for a later one that computes the same.

Never for random operators, nor for those of other domains, which might be random. Two ways of
computing one symbolic shape count as the same.
"""

from collections.abc import Hashable, MutableMapping

import onnx_ir as ir

from shapebench.graph.nodes import bodies, is_random, op
from shapebench.graph.passes.editor import Replacement
from shapebench.graph.shapes.state import InferenceState

Seen = MutableMapping[Hashable, ir.Node]

_COMMUTATIVE = ("Add", "Mul", "And", "Or", "Xor", "Equal")


def merge_duplicates(node: ir.Node, state: InferenceState, seen: Seen) -> Replacement:
    """`seen` holds the earlier nodes that are in scope, and gains this one."""
    if node.domain not in ("", "ai.onnx.ml", "com.microsoft") or bodies(node) or is_random(node):
        return None
    output = node.outputs[0]
    sizes = state.symbolic.get(output)
    key: Hashable
    if sizes is not None and len(node.outputs) == 1 and None not in list(sizes.flat):
        key = output.dtype, sizes.shape, tuple(sizes.flat)
    else:
        unordered = op(node) in _COMMUTATIVE and state.opset >= 7
        key = state.signature(node), frozenset(node.inputs) if unordered else tuple(node.inputs)
    first = seen.setdefault(key, node)
    return None if first is node else first.outputs
