"""Each layer's int8 form, read from a graph in which the quantizer has converted them all."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from shapebench.graph.int8.layers import InputStatistics, constant
from shapebench.graph.nodes import Array, attribute, op, operand, required

Grid = tuple[float, int]
"""The scale and the zero point of unsigned bytes."""


@dataclass(frozen=True, eq=False)
class Int8Layer:
    factors: Array | None
    """What its input is multiplied by first."""
    input: Grid
    weights: Array
    weight_scales: Array
    bias: Array | None
    output: Grid | None
    """Of a convolution, after its activation if it has one. Runtimes need it to stay in int8."""


def read_layers(
    layers: Mapping[str, ir.Node],
    quantized: ir.Model,
    statistics: Mapping[str, InputStatistics],
    factors: Mapping[str, Array],
) -> dict[str, Int8Layer]:
    """`layers` are the fp32 graph's. Any that the quantizer has passed over is left out."""
    twins, found = {node.name: node for node in quantized.graph}, {}
    for name, layer in layers.items():
        data, weights = (required(twins[name], place).producer() for place in (0, 1))
        if not (data and weights and op(data) == op(weights) == "DequantizeLinear"):
            continue
        whole, scales, is_conv = constant(weights, 0), constant(weights, 1), op(layer) == "Conv"
        scales = np.broadcast_to(scales.ravel(), whole.shape[0 if is_conv else 1])
        grid, after = _grid(data), twins[name].outputs[0].consumers()
        output = next((_grid(node) for node in after if op(node) == "QuantizeLinear"), None)
        bias = _bias(layer, whole, scales, grid, statistics[name]) if is_conv else None
        found[name] = Int8Layer(
            factors.get(name), grid, whole, scales, bias, output if is_conv else None
        )
    return found


def _grid(node: ir.Node) -> Grid:
    return constant(node, 1).item(), constant(node, 2).item()


def _bias(conv: ir.Node, whole: Array, scales: Array, grid: Grid, inputs: InputStatistics) -> Array:
    """With bias correction (Nagel et al., 2019). Rounded weights shift each channel's mean, and
    unlike noise, a shift survives pooling.
    """
    exact, groups = constant(conv, 1), attribute(conv, "group", 1)
    lost = (
        exact.reshape(*whole.shape[:2], -1)
        - whole.reshape(*whole.shape[:2], -1) * scales[:, None, None]
    )
    means = np.repeat(
        (inputs.total / inputs.count).reshape(groups, -1), len(whole) // groups, axis=0
    )
    bias = (lost.sum(axis=2) * means).sum(axis=1) + (constant(conv, 2) if operand(conv, 2) else 0)
    limits = np.iinfo(np.int32)
    steps: Array = np.clip(np.rint(bias / (scales * np.float32(grid[0]))), limits.min, limits.max)
    return steps.astype(np.int32)
