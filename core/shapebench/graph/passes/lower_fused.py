"""Replace ONNX Runtime's fused operators with standard ones.

A node stays if its rule does not know one of its attributes, inputs or outputs.
"""

from collections.abc import Iterator, Mapping

import onnx_ir as ir

from shapebench.findings.graph import NotLowered
from shapebench.graph.fused import (
    activations,
    attention,
    blocks,
    group_query,
    norms,
    products,
    rotary,
)
from shapebench.graph.fused.expansion import Declined, Expansion, Rule
from shapebench.graph.nodes import label, op
from shapebench.graph.passes.editor import Editor, Replacement, Rewrite
from shapebench.graph.shapes.schemas import schema

_DOMAIN, _REASON = "com.microsoft", "shapebench.declined"
_CONTRIBUTED: dict[str, Rule] = {
    "Attention": attention.attention,
    "BiasGelu": activations.gelu,
    "DynamicQuantizeMatMul": products.dynamic_quantize_matmul,
    "EmbedLayerNormalization": norms.embed_layer_norm,
    "FastGelu": activations.fast_gelu,
    "FusedConv": products.fused_conv,
    "FusedGemm": products.fused_gemm,
    "FusedMatMul": products.fused_matmul,
    "GatherBlockQuantized": blocks.gather_block_quantized,
    "Gelu": activations.gelu,
    "GroupQueryAttention": group_query.group_query_attention,
    "MatMulBnb4": blocks.matmul_bnb4,
    "MatMulIntegerToFloat": products.matmul_integer_to_float,
    "MatMulNBits": blocks.matmul_n_bits,
    "MultiHeadAttention": attention.multi_head_attention,
    "QAttention": attention.quantized_attention,
    "QEmbedLayerNormalization": norms.quantized_embed_layer_norm,
    "QuickGelu": activations.quick_gelu,
    "RotaryEmbedding": rotary.rotary_embedding,
    "SkipLayerNormalization": norms.skip_layer_norm,
    "SkipSimplifiedLayerNormalization": norms.skip_rms_norm,
}
_RULES: dict[str, Rule] = {
    **{f"{_DOMAIN}.{name}": rule for name, rule in _CONTRIBUTED.items()},
    "LayerNormalization": norms.layer_norm,
    "SimplifiedLayerNormalization": norms.rms_norm,
}
OPERATORS = frozenset(_RULES)


def lowering(target: int | None, rules: Mapping[str, Rule] = _RULES) -> Rewrite:
    """The rewrite, for a graph that will be converted to the opset `target`."""

    def lower_fused(node: ir.Node, edit: Editor) -> Replacement:
        opset = edit.state.opset
        if _is_standard(node, opset):
            return None
        try:
            return Expansion(node, edit, min(opset, target or opset)).apply(rules[op(node)])
        except Declined as reason:
            node.meta[_REASON] = f"it has {reason}"
            while edit.added:
                edit.added.pop().resize_inputs(0)
            return None

    return lower_fused


def fused_operators(model: ir.Model) -> frozenset[str]:
    """Those in the model that have a rule."""
    return frozenset(map(op, _foreign(model))) & OPERATORS


def left_fused(model: ir.Model, wanted: frozenset[str]) -> tuple[NotLowered, ...]:
    """Why each of ONNX Runtime's operators is still there. With none, its domain goes too."""
    left: dict[tuple[str, str], list[str]] = {}
    for node in _foreign(model):
        if op(node) not in OPERATORS - wanted:
            reason = node.meta.get(_REASON, "no rule is known for it")
            left.setdefault((op(node), reason), []).append(label(node))
    if next(_foreign(model), None) is None:
        model.opset_imports.pop(_DOMAIN, None)
    return tuple(NotLowered(tuple(nodes), reason) for (_, reason), nodes in left.items())


def _foreign(model: ir.Model) -> Iterator[ir.Node]:
    opset = model.opset_imports.get("", 1)
    for node in model.graph.all_nodes():
        if node.domain == _DOMAIN or (op(node) in OPERATORS and not _is_standard(node, opset)):
            yield node


def _is_standard(node: ir.Node, opset: int) -> bool:
    return not node.domain and schema(node.op_type, opset) is not None
