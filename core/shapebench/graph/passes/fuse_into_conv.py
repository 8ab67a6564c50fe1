"""Fold a BatchNormalization, or a Mul or Add by channel, into the weights of the Conv before it.

This changes rounding, so the result is kept only if verification finds it close enough.
"""

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import (
    Array,
    attribute,
    op,
    operand,
    operands,
    required,
    results,
    stored,
)
from shapebench.graph.passes.editor import Editor, Replacement, sole_source
from shapebench.graph.shapes.state import InferenceState

OPERATORS = ("BatchNormalization", "Mul", "Add")


def fuse_into_conv(node: ir.Node, edit: Editor) -> Replacement:
    state = edit.state
    if node.graph is not edit.main:  # Verification may never reach a subgraph.
        return None
    variable = [value for value in operands(node) if not state.is_known(value)]
    if len(variable) != 1 or op(variable[0].producer()) != "Conv" or state.opset < 7:
        return None
    if (conv := sole_source(variable[0])) is None or not all(
        map(state.is_known, operands(conv)[1:])
    ):
        return None
    tensor = stored(kernel := required(conv, 1))
    if tensor is None or tensor.dtype not in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        return None
    if tensor.nbytes > state.fold_limit and len(kernel.uses()) > 1:
        return None
    channels, rank, dtype = tensor.shape.numpy()[0], len(tensor.shape), tensor.dtype.numpy()
    with np.errstate(all="ignore"):
        if (affine := _affine(node, variable[0], channels, rank, state)) is None:
            return None
        scale, shift = affine
        old_bias = operand(conv, 2)
        bias = ((0 if old_bias is None else state.array(old_bias)) * scale + shift).astype(dtype)
        weights = None
        if op(node) != "Add":
            weights = (state.array(kernel) * scale.reshape(-1, *[1] * (rank - 1))).astype(dtype)
    if not np.isfinite(bias).all() or (weights is not None and not np.isfinite(weights).all()):
        return None
    if weights is not None:
        kernel = state.constant(weights, kernel.name)
    return edit.add_like(conv, conv.inputs[0], kernel, state.constant(bias, f"{kernel.name}_bias"))


def _affine(
    node: ir.Node, data: ir.Value, channels: int, rank: int, state: InferenceState
) -> tuple[Array, Array] | None:
    """The node as a factor and a term for each channel, in double precision."""
    constants = [value for value in operands(node) if value is not data]
    if op(node) == "BatchNormalization":
        training = attribute(node, "training_mode", 0) or len(results(node)) > 1
        if training or node.inputs[0] is not data:
            return None
        if any(state.shape(value) != (channels,) for value in constants):
            return None
        gain, offset, mean, variance = (state.array(v).astype(np.float64) for v in constants)
        scale = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        return scale, offset - mean * scale
    dims = state.shape(constants[0]) or ()
    dims = (1,) * (rank - len(dims)) + dims
    if dims not in ((1,) * rank, (1, channels) + (1,) * (rank - 2)):
        return None
    by_channel = np.broadcast_to(state.array(constants[0]).astype(np.float64).ravel(), channels)
    if op(node) == "Mul":
        return by_channel, np.zeros(channels)
    return np.ones(channels), by_channel
