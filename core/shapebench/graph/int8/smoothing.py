"""SmoothQuant (Xiao et al., 2023): a few channels far above the rest use up an input's one scale.

Dividing them, and multiplying their weights, changes nothing in fp32 and much in int8.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from shapebench.graph.int8.layers import InputStatistics, constant, layers_of
from shapebench.graph.nodes import Array, op, required

STRENGTHS = (0.5, 0.6, 0.7, 0.8, 0.9)
WORTHWHILE = 0.6
"""It costs a multiplication, so it must leave at most this share of the noise."""


def smooth(
    model: ir.Model, statistics: Mapping[str, InputStatistics], weight_steps: int
) -> dict[str, Array]:
    """Returns the factors that layers' inputs are now multiplied by."""
    readers: dict[ir.Value, dict[str, ir.Node]] = {}
    for name, layer in layers_of(model).items():
        if op(layer) == "MatMul":
            readers.setdefault(required(layer), {})[name] = layer
    factors: dict[str, Array] = {}
    for value, layers in readers.items():
        weights, first = [constant(layer, 1) for layer in layers.values()], next(iter(layers))
        if (scales := _scales(statistics[first], np.hstack(weights), weight_steps)) is None:
            continue
        factors |= dict.fromkeys(layers, 1 / scales)
        product = ir.node("Mul", [value, initializer(model, f"{first}/factors", 1 / scales)])
        product.outputs[0].name = f"{first}/smoothed"
        layers[first].prepend(product)
        for (name, layer), own in zip(layers.items(), weights, strict=True):
            layer.replace_input_with(0, product.outputs[0])
            layer.replace_input_with(1, initializer(model, f"{name}/scaled", own * scales[:, None]))
    return factors


def initializer(model: ir.Model, name: str, values: Array) -> ir.Value:
    tensor = ir.tensor(np.asarray(values, order="C"), name=name)
    value = ir.Value(
        name=name,
        const_value=tensor,
        shape=ir.Shape(values.shape),
        type=ir.TensorType(tensor.dtype),
    )
    model.graph.register_initializer(value)
    return value


def _scales(inputs: InputStatistics, weights: Array, weight_steps: int) -> Array | None:
    """Those at the strength that leaves the least rounding noise in the product."""
    tiny, sizes = np.finfo(np.float32).tiny, abs(weights)
    peaks = np.maximum(inputs.peak, inputs.peak.max() / 1e3 + tiny)
    heaviest = np.maximum(sizes.max(axis=1), sizes.max() / 1e3 + tiny)
    energy = np.einsum("ij,ij->i", weights, weights)

    def noise(scales: Array) -> float:
        input_step = (peaks / scales).max() / 127
        weight_step = (sizes * scales[:, None]).max(axis=0) / weight_steps
        of_weights = (weight_step**2).sum() * (inputs.squares / inputs.count / scales**2).sum()
        return float(input_step**2 * (energy * scales**2).sum() + of_weights)

    choices = ((peaks**each / heaviest ** (1 - each)).astype(np.float32) for each in STRENGTHS)
    with np.errstate(all="ignore"):
        best = min(choices, key=noise)
        return best if noise(best) < WORTHWHILE * noise(np.ones_like(best)) else None
