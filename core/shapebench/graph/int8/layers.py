"""The layers that can be quantized, and what their inputs are like."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import (
    Array,
    attribute,
    has_own_name,
    op,
    operand,
    read,
    required,
    stored,
)


def layers_of(model: ir.Model) -> dict[str, ir.Node]:
    """By name, the main graph's convolutions and products that have weights."""

    def is_layer(node: ir.Node) -> bool:
        weights, bias = stored(operand(node, 1)), operand(node, 2)
        if weights is None or weights.dtype != ir.DataType.FLOAT or not weights.size:
            return False
        if op(node) == "MatMul":
            return len(weights.shape) == 2 and stored(required(node)) is None
        return op(node) == "Conv" and (bias is None or stored(bias) is not None)

    return {node.name or "": node for node in model.graph if is_layer(node)}


def name_nodes(model: ir.Model) -> None:
    """The quantizer knows nodes by their names, and users by these or by their outputs."""
    taken: set[str] = set()
    for node in model.graph:
        name = (node.name if has_own_name(node) else node.outputs[0].name) or node.op_type
        while name in taken:
            name += "_"
        taken.add(name)
        node.name = name


def constant(node: ir.Node, index: int) -> Array:
    tensor = stored(required(node, index))
    assert tensor is not None
    return read(tensor)


def activation_of(layer: ir.Node) -> ir.Node | None:
    """One that a runtime folds into the range of a convolution's int8 output."""
    readers = layer.outputs[0].consumers()
    if op(layer) != "Conv" or len(readers) != 1 or layer.outputs[0].is_graph_output():
        return None
    is_plain = all(each is None or stored(each) is not None for each in readers[0].inputs[1:])
    is_own = readers[0].graph is layer.graph
    return readers[0] if op(readers[0]) in ("Relu", "Clip") and is_plain and is_own else None


@dataclass(frozen=True)
class InputStatistics:
    """Of one layer's input, by channel."""

    count: int
    total: Array
    squares: Array
    peak: Array
    products: float
    """The multiplications that the layer made of it."""

    @staticmethod
    def of(layer: ir.Node, values: Array) -> "InputStatistics":
        axis = 1 if op(layer) == "Conv" else values.ndim - 1
        rows = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
        weights, strides = stored(required(layer, 1)), attribute(layer, "strides", ())
        assert weights is not None
        return InputStatistics(
            rows.shape[1],
            rows.sum(axis=1, dtype=float),
            np.einsum("ij,ij->i", rows, rows).astype(float),
            abs(rows).max(axis=1, initial=0),
            rows.shape[1] / math.prod(strides) * weights.size,
        )

    @staticmethod
    def together(parts: Sequence["InputStatistics"]) -> "InputStatistics":
        return InputStatistics(
            max(1, sum(each.count for each in parts)),
            np.sum([each.total for each in parts], axis=0),
            np.sum([each.squares for each in parts], axis=0),
            np.max([each.peak for each in parts], axis=0),
            sum(each.products for each in parts),
        )
