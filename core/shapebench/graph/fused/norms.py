"""Layer and RMS norms, alone or after a sum."""

from collections.abc import Callable

import onnx_ir as ir

from shapebench.graph.fused.expansion import Declined, Expansion

_SKIP_EPSILON = 1e-12


def layer_norm(node: Expansion) -> ir.Value:
    """ONNX Runtime had it before opset 17 did."""
    return _alone(node, node.optional(2), centred=True)


def rms_norm(node: Expansion) -> ir.Value:
    return _alone(node, None, centred=False)


def skip_layer_norm(node: Expansion) -> list[ir.Value | None]:
    return _after_skip(node, node.optional(3), node.optional(4), centred=True)


def skip_rms_norm(node: Expansion) -> list[ir.Value | None]:
    return _after_skip(node, None, node.optional(3), centred=False)


def embed_layer_norm(node: Expansion) -> list[ir.Value]:
    return _embedded(node, node.optional(8), lambda place, stored: stored)


def quantized_embed_layer_norm(node: Expansion) -> list[ir.Value]:
    def widened(place: int, stored: ir.Value) -> ir.Value:
        return node.add("DequantizeLinear", stored, node.input(place + 6), node.input(place + 11))

    return _embedded(node, None, widened)


def _embedded(
    node: Expansion, positions: ir.Value | None, widened: Callable[[int, ir.Value], ir.Value]
) -> list[ir.Value]:
    """`widened` makes floats of what was read from the input at a place."""

    def rows(place: int, indices: ir.Value) -> ir.Value:
        return widened(place, node.add("Gather", node.input(place), indices))

    ids = node.input(0)
    total = node.plus(rows(2, ids), rows(3, positions or node.count(node.size(ids, 1))))
    if segments := node.optional(1):
        total = node.plus(total, rows(4, segments))
    gain, shift = (widened(place, node.input(place)) for place in (5, 6))
    normal = _normalize(node, total, gain, shift, node.attribute("epsilon", _SKIP_EPSILON), True)
    node.given("mask_index_type")  # The kernel counts the ones, whatever this says.
    mask = node.optional(7) or node.add("Sub", ids, ids)
    ones = node.cast(node.add("Equal", mask, node.constant(1, node.dtype(ids))), ir.DataType.INT32)
    return [normal, node.edit.with_ints("ReduceSum", ones, axes=[1], keepdims=0)[0], total]


def _alone(node: Expansion, shift: ir.Value | None, centred: bool) -> ir.Value:
    x, axis = node.input(0), node.attribute("axis", -1)
    node.allow(stash_type=1)
    axis = axis if axis < 0 else axis - len(node.shape(x))
    return _normalize(node, x, node.input(1), shift, node.attribute("epsilon", 1e-5), centred, axis)


def _after_skip(
    node: Expansion, shift: ir.Value | None, bias: ir.Value | None, centred: bool
) -> list[ir.Value | None]:
    total = node.plus(node.plus(node.input(0), node.input(1)), bias)
    epsilon = node.attribute("epsilon", _SKIP_EPSILON)
    return [_normalize(node, total, node.input(2), shift, epsilon, centred), None, None, total]


def _normalize(
    node: Expansion,
    x: ir.Value,
    gain: ir.Value,
    shift: ir.Value | None,
    epsilon: float,
    centred: bool,
    axis: int = -1,
) -> ir.Value:
    """Over `axis`, which is negative, and those after it."""
    dtype, source = gain.dtype or ir.DataType.FLOAT, node.dtype(node.input(0))
    if source.is_floating_point() and source != dtype:
        raise Declined("a scale of another type than its input")
    if centred and node.opset >= 17:
        return node.add("LayerNormalization", x, gain, shift, axis=axis, epsilon=epsilon)
    if not centred and node.opset >= 23:
        return node.add("RMSNormalization", x, gain, axis=axis, epsilon=epsilon)

    def mean(value: ir.Value) -> ir.Value:
        if node.edit.state.opset >= 18:
            return node.add("ReduceMean", value, range(axis, 0))
        return node.add("ReduceMean", value, axes=list(range(axis, 0)))

    wide = dtype if dtype.bitwidth > 16 else ir.DataType.FLOAT  # Squares overflow 16 bits.
    x = node.cast(x, wide)
    if centred:
        x = node.add("Sub", x, mean(x))
    power = mean(node.add("Pow", x, node.constant(2, wide)))
    x = node.add("Div", x, node.add("Sqrt", node.plus(power, node.constant(epsilon, wide))))
    return node.plus(node.add("Mul", node.cast(x, dtype), gain), shift)
