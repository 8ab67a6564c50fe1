"""Weights of a few bits, with a scale for each block. They stay packed in the graph."""

import math

import numpy as np
import onnx_ir as ir

from shapebench.graph.fused.expansion import Declined, Expansion
from shapebench.graph.nodes import Array

_FLOAT, _BYTE = ir.DataType.FLOAT, ir.DataType.UINT8
_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0]
_NF4 += [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
_CODES = {0: [*_FP4, *-_FP4], 1: _NF4}
"""What bitsandbytes' 4-bit numbers stand for, by `quant_type`."""


def matmul_n_bits(node: Expansion) -> ir.Value:
    depth, columns, block = (node.attribute(name) for name in ("K", "N", "block_size"))
    bits, blocks = _bits(node), math.ceil(depth / block)
    node.given("accuracy_level")  # It allows coarser arithmetic, and demands none.
    node.allow(weight_prepacked=0)
    packed = _shaped(node.weights(node.input(1)), columns, blocks, block * bits // 8)
    scales = _shaped(node.weights(node.input(2)), columns, blocks)
    zeros = np.array(2 ** (bits - 1), np.uint8)
    if given := node.optional(3):
        zeros = _shaped(node.weights(given), columns, -1)
        zeros = _unpack(zeros, bits)[:, :blocks] if zeros.dtype == np.uint8 else zeros
        zeros = _shaped(zeros, columns, blocks)
    dtype = node.dtype(node.input(0))
    if node.opset >= 21 and bits > 2 and zeros.dtype == np.uint8:
        levels = _unpack(packed, bits).reshape(columns, -1)
        zeros = np.broadcast_to(zeros, scales.shape)
        matrix = _dequantize_linear(node, levels.T, scales.T, zeros.T, bits, block)
    else:
        digits = _digits(node, node.constant(packed, _BYTE), bits, 3, packed.shape[2])
        centres = node.constant(zeros[..., None], _BYTE if zeros.dtype == np.uint8 else dtype)
        steps = node.constant(scales[..., None], dtype)
        rows = node.reshape(_scaled(node, digits, centres, steps, dtype), columns, blocks * block)
        matrix = node.add("Transpose", rows, perm=[1, 0])
    matrix = node.add("Slice", matrix, [0], [depth], [0])  # The last block may be padded.
    return node.plus(node.add("MatMul", node.input(0), matrix), node.optional(5))


def matmul_bnb4(node: Expansion) -> ir.Value:
    """Blocks run on from one row to the next, and the first number is in a byte's high bits."""
    depth, columns, block = (node.attribute(name) for name in ("K", "N", "block_size"))
    node.allow(transB=1, training_mode=0)
    if (codes := _CODES.get(node.attribute("quant_type"))) is None:
        raise Declined("an unknown quant_type")
    packed = node.weights(node.input(1)).ravel()
    packed = np.pad(packed << 4 | packed >> 4, (0, -packed.size % (block // 2)))
    digits = _digits(node, node.constant(packed.reshape(-1, block // 2), _BYTE), 4, 2, block // 2)
    table = node.constant(codes, node.dtype(node.input(0)))
    values = node.add("Gather", table, node.cast(digits, ir.DataType.INT32))
    flat = node.reshape(node.add("Mul", values, node.reshape(node.input(2), -1, 1)), -1)
    rows = node.reshape(node.add("Slice", flat, [0], [columns * depth], [0]), columns, depth)
    return node.add("MatMul", node.input(0), node.add("Transpose", rows, perm=[1, 0]))


def gather_block_quantized(node: Expansion) -> ir.Value:
    """Rows are gathered as bytes, so that only those in use are ever widened."""
    table, indices, scales = node.input(0), node.input(1), node.input(2)
    node.shape(table, 2)
    if node.attribute("gather_axis", 0) % 2 or not node.attribute("quantize_axis", 1) % 2:
        raise Declined("other axes than those of an embedding")
    bits, kind, rank = _bits(node), node.dtype(table), len(node.shape(indices)) + 1
    if kind not in (_BYTE, ir.DataType.INT4, ir.DataType.UINT4) or (kind != _BYTE and bits != 4):
        raise Declined(f"a table of {kind.name.lower()}")
    width = node.width(table) * (8 // bits if kind == _BYTE else 1)
    blocks = np.arange(width) // node.attribute("block_size", 128)

    def rows(value: ir.Value) -> ir.Value:
        size = node.width(value)
        if kind != _BYTE:
            value, size = node.constant(_pack(node.weights(value)), _BYTE), math.ceil(size / 2)
        return _digits(node, node.add("Gather", value, indices), bits, rank, size)

    def spread(value: ir.Value) -> ir.Value:
        return node.add("Gather", value, blocks.tolist(), axis=rank - 1)

    levels = node.add("Slice", rows(table), [0], [width], [-1])
    centres = node.constant(0 if kind == ir.DataType.UINT4 else 2 ** (bits - 1), _BYTE)
    if zeros := node.optional(3):
        centres = spread(rows(zeros))
    steps = spread(node.add("Gather", scales, indices))
    return _scaled(node, levels, centres, steps, node.dtype(scales))


def _bits(node: Expansion) -> int:
    if (bits := int(node.attribute("bits", 4))) not in (2, 4, 8):
        raise Declined(f"weights of {bits} bits")
    return bits


def _shaped(array: Array, *sizes: int) -> Array:
    try:
        return array.reshape(sizes)
    except ValueError:
        raise Declined("weights of other sizes than its attributes give") from None


def _unpack(packed: Array, bits: int) -> Array:
    """Along the last axis. The first number is in the lowest bits."""
    digits = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
    return np.reshape(digits, (*packed.shape[:-1], -1))


def _pack(nibbles: Array) -> Array:
    """Rows of int4 or uint4 as bytes. Signed numbers are shifted up by 8."""
    levels = nibbles.astype(np.int16) + 8 * (nibbles.dtype.name == "int4")
    levels = np.pad(levels, [(0, 0), (0, levels.shape[1] % 2)])
    return levels[:, ::2] + 16 * levels[:, 1::2]


def _dequantize_linear(
    node: Expansion, levels: Array, scales: Array, zeros: Array, bits: int, block: int
) -> ir.Value:
    """The form that runtimes have kernels for. Signed, it seldom needs a zero point."""
    kind, middle = ir.DataType.INT4 if bits == 4 else ir.DataType.INT8, 2 ** (bits - 1)

    def signed(array: Array) -> ir.Value:
        return node.constant(array.astype(np.int16) - middle, kind)

    steps = node.constant(scales, node.dtype(node.input(2)))
    centres = [signed(zeros)] if (zeros != middle).any() else []
    return node.add("DequantizeLinear", signed(levels), steps, *centres, axis=0, block_size=block)


def _digits(node: Expansion, packed: ir.Value, bits: int, rank: int, size: int) -> ir.Value:
    """`_unpack` in the graph. Floats hold a byte exactly, and every backend can divide them."""
    values = node.cast(packed, _FLOAT)
    if bits == 8:
        return values

    def shifted(first: int) -> ir.Value:
        factors = node.constant(0.5 ** (first + np.arange(0, 8, bits)), _FLOAT)
        return node.add("Floor", node.add("Mul", node.unsqueeze(values, -1), factors))

    higher = node.add("Mul", shifted(bits), node.constant(2**bits, _FLOAT))
    return node.reshape(node.add("Sub", shifted(0), higher), *[0] * (rank - 1), size * 8 // bits)


def _scaled(
    node: Expansion, levels: ir.Value, centres: ir.Value, steps: ir.Value, dtype: ir.DataType
) -> ir.Value:
    centred = node.add("Sub", node.cast(levels, dtype), node.cast(centres, dtype))
    return node.add("Mul", centred, steps)
