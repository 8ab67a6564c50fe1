"""ONNX's operators in PyTorch, spelt as XNNPACK takes them. Tensors are FX proxies."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from shapebench.lowering import Node, Rule, Window, plain, variadic
from shapebench_executorch.branches import if_


def torch_type(dtype: np.dtype[Any]) -> Any:
    return getattr(torch, dtype.name)


def reshape(node: Node) -> Any:
    return node[0].reshape(node.shape)


def divide(node: Node) -> Any:
    rounding = {} if node.dtype.kind == "f" else {"rounding_mode": "trunc"}
    return torch.div(node[0], node[1], **rounding)


def power(node: Node) -> Any:
    exponent = node.known(1)
    if exponent is not None and exponent.shape == () and exponent in (2, 3):
        return math.prod([node[0]] * (int(exponent) - 1), start=node[0])
    if node.dtype_of(1) != node.dtype or node.dtype.kind != "f":
        raise node.refuse("integers, or operands of two types")
    return torch.pow(node[0], node[1])


def times(node: Node, a: Any, transpose_b: bool = False) -> Any:
    """The product with the second operand. Only a linear layer has its weights packed once."""
    weights = node.known(1)
    if weights is not None and weights.ndim == 2 and len(node.shape_of(0)) > 1:
        return functional.linear(a, node.constant(weights if transpose_b else weights.T))
    return torch.matmul(a, node[1].t() if transpose_b else node[1])


def gemm(node: Node) -> Any:
    def scaled(x: Any, factor: float) -> Any:
        return x if factor == 1 else x * node.constant(factor)

    y = scaled(
        times(node, node[0].t() if node["transA"] else node[0], node["transB"]), node["alpha"]
    )
    beta = node["beta"]
    return y if node[2] is None else y + scaled(node[2], beta)


def clip(node: Node) -> Any:
    low, high = node.known(1), node.known(2)
    if low is not None and high is not None and -np.inf < low < high < np.inf:
        return torch.clamp(node[0], low.item(), high.item())
    y = node[0] if node[1] is None else torch.maximum(node[0], node[1])
    return y if node[2] is None else torch.minimum(y, node[2])


def gather(node: Node) -> Any:
    axis, indices = node["axis"] % len(node.shape_of(0)), node[1].reshape(-1).long()
    wrapped = torch.where(indices < 0, indices + node.shape_of(0)[axis], indices)
    return torch.index_select(node[0], axis, wrapped).reshape(node.shape)


def reduction(function: Callable[..., Any]) -> Rule:
    def rule(node: Node) -> Any:
        if not all(node.shape_of(0)):
            raise node.refuse("an empty input")
        axes, keep = node.axes(), bool(node["keepdims"])
        return function(node[0], axes, keep).to(torch_type(node.dtype)) if axes else node[0]

    return rule


def global_pool(function: Callable[..., Any]) -> Rule:
    return lambda node: function(node[0], list(range(2, len(node.shape))), True)


def padded(x: Any, pads: Sequence[tuple[int, int]], fill: float = 0) -> Any:
    amounts = [amount for pair in reversed(pads) for amount in pair]
    return functional.pad(x, amounts, value=fill) if any(amounts) else x


def sliding(node: Node, fill: float, most: Callable[[int], float]) -> tuple[Any, Window, list[int]]:
    """The input, and the padding left to the operator, which must be the same on both sides."""
    window = node.window()
    if len(window.kernel) > 2:
        raise node.refuse("more than two spatial axes")
    own = [
        before
        for (before, after), size in zip(window.pads, window.kernel, strict=True)
        if before == after <= most(size)
    ]
    if len(own) == len(window.pads):
        return node[0], window, own
    return padded(node[0], window.pads, fill), window, [0] * len(window.pads)


def conv(node: Node) -> Any:
    x, window, pads = sliding(node, 0, lambda _: math.inf)
    function = functional.conv1d if len(pads) == 1 else functional.conv2d
    return function(x, node[1], node[2], window.strides, pads, window.dilations, node["group"])


def max_pool(node: Node) -> Any:
    if node.dtype.kind != "f":
        raise node.refuse("integers")
    x, window, pads = sliding(node, float(np.finfo(node.dtype).min), lambda size: size // 2)
    function = torch.max_pool1d if len(pads) == 1 else torch.max_pool2d
    return function(x, window.kernel, window.strides, pads, window.dilations)


def average_pool(node: Node) -> Any:
    x, window, pads = sliding(node, 0, lambda _: 0)
    if max(window.dilations) > 1:
        raise node.refuse("dilations")
    function = functional.avg_pool1d if len(pads) == 1 else functional.avg_pool2d
    y = function(x, window.kernel, window.strides, count_include_pad=False)
    correction = math.prod(window.kernel) / window.counts(node["count_include_pad"])
    return y if (correction == 1).all() else y * node.constant(correction)


def batch_norm(node: Node) -> Any:
    channels = (-1, *[1] * (len(node.shape) - 2))
    scale, bias, mean, variance = (node[index].reshape(channels) for index in range(1, 5))
    _ = node["momentum"]  # It matters only in training.
    return (node[0] - mean) * (scale * torch.rsqrt(variance + node["epsilon"])) + bias


def layer_norm(node: Node) -> Any:
    y = torch.layer_norm(node[0], node.shape[node["axis"] :], eps=node["epsilon"]) * node[1]
    return y if node[2] is None else y + node[2]


def log_softmax(node: Node) -> Any:
    if node.dtype != np.float32:  # It would build, and fail when called.
        raise node.refuse(f"the type {node.dtype}")
    return torch.log_softmax(node[0], node["axis"])


def slice_(node: Node) -> Any:
    x = node[0]
    for axis, (taken, size) in enumerate(zip(node.slices(), node.shape_of(0), strict=True)):
        if taken.step < 0 and taken:
            x = torch.index_select(x, axis, node.constant(list(taken), np.dtype("int64")))
        elif len(taken) < size:
            x = torch.ops.aten.slice(x, axis, taken.start, taken.stop, abs(taken.step))
    return x


def split(node: Node) -> list[Any]:
    if any(0 in shape for shape in node.shapes):  # The kernel would abort the process.
        raise node.refuse("an empty part")
    sizes = [shape[node["axis"]] for shape in node.shapes]
    parts = torch.split_with_sizes(node[0], sizes, node["axis"])
    return [parts[index] for index in range(len(sizes))]


def transpose(node: Node) -> Any:
    return node[0].permute(node["perm"] or list(reversed(range(len(node.shape)))))


RULES: dict[str, Rule] = {
    "Abs": plain(torch.abs),
    "Add": plain(torch.add),
    "And": plain(torch.logical_and),
    "ArgMax": lambda node: torch.argmax(node[0], node["axis"], bool(node["keepdims"])),
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Cast": lambda node: node[0].to(torch_type(node.dtype)),
    "Ceil": plain(torch.ceil),
    "Clip": clip,
    "Concat": lambda node: torch.cat(node.operands(), node["axis"]),
    "Conv": conv,
    "Cos": plain(torch.cos),
    "Div": divide,
    "Equal": plain(torch.eq),
    "Erf": plain(torch.erf),
    "Exp": plain(torch.exp),
    "Expand": lambda node: node[0].expand(node.shape).contiguous(),
    "Flatten": reshape,
    "Floor": plain(torch.floor),
    "Gather": gather,
    "Gelu": lambda node: functional.gelu(node[0], approximate=node["approximate"]),
    "Gemm": gemm,
    "GlobalAveragePool": global_pool(torch.mean),
    "GlobalMaxPool": global_pool(torch.amax),
    "Greater": plain(torch.gt),
    "GreaterOrEqual": plain(torch.ge),
    "HardSigmoid": lambda node: torch.clamp(
        node[0] * node.constant(node["alpha"]) + node.constant(node["beta"]), 0.0, 1.0
    ),
    "HardSwish": plain(functional.hardswish),
    "Identity": lambda node: node[0],
    "If": if_,
    "IsNaN": plain(torch.isnan),
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda node: functional.leaky_relu(node[0], node["alpha"]),
    "Less": plain(torch.lt),
    "LessOrEqual": plain(torch.le),
    "Log": plain(torch.log),
    "LogSoftmax": log_softmax,
    "MatMul": lambda node: times(node, node[0]),
    "Max": variadic(torch.maximum),
    "MaxPool": max_pool,
    "Min": variadic(torch.minimum),
    "Mul": plain(torch.mul),
    "Neg": plain(torch.neg),
    "Not": plain(torch.logical_not),
    "Or": plain(torch.logical_or),
    "PRelu": plain(lambda x, slope: torch.where(x < 0, x * slope, x)),
    "Pad": lambda node: padded(node[0], node.paddings(), node.numbers(2) or 0),
    "Pow": power,
    "Reciprocal": plain(torch.reciprocal),
    "ReduceMax": reduction(torch.amax),
    "ReduceMean": reduction(torch.mean),
    "ReduceMin": reduction(torch.amin),
    "ReduceSum": reduction(torch.sum),
    "Relu": plain(torch.relu),
    "Reshape": reshape,
    "Sigmoid": plain(torch.sigmoid),
    "Sin": plain(torch.sin),
    "Slice": slice_,
    "Softmax": lambda node: torch.softmax(node[0], node["axis"]),
    "Split": split,
    "Sqrt": plain(torch.sqrt),
    "Squeeze": reshape,
    "Sub": plain(torch.sub),
    "Sum": variadic(torch.add),
    "Tanh": plain(torch.tanh),
    "Tile": lambda node: node[0].repeat(node.numbers(1)),
    "Transpose": transpose,
    "Unsqueeze": reshape,
    "Where": plain(torch.where),
}
