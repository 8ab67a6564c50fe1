"""ONNX's operators in MIL. The converter finds linear layers, GELU and LayerNorm by itself."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from coremltools.converters.mil import Builder as mb

from shapebench.lowering import Node, Rule, variadic

MIL_TYPES = {"bool": "bool", "float32": "fp32", "int32": "int32", "int64": "int32"}


def unary(op: str, **settings: Any) -> Rule:
    return lambda node: getattr(mb, op)(x=node[0], **settings)


def binary(op: str) -> Rule:
    return variadic(lambda x, y: getattr(mb, op)(x=x, y=y))


def floats_only(rule: Rule) -> Rule:
    def guarded(node: Node) -> Any:
        if node.dtype_of(0).kind != "f":
            raise node.refuse("integers")
        return rule(node)

    return guarded


def shaped(x: Any, shape: tuple[int, ...]) -> Any:
    if x.shape == shape:
        return x
    return mb.reshape(x=x, shape=shape) if shape else mb.squeeze(x=x)


def reshape(node: Node) -> Any:
    return shaped(node[0], node.shape)


def expand(node: Node) -> Any:
    sizes = (1,) * (len(node.shape) - len(node.shape_of(0))) + node.shape_of(0)
    repeats = [want // size for want, size in zip(node.shape, sizes, strict=True)]
    return mb.tile(x=shaped(node[0], sizes), reps=repeats) if repeats else node[0]


def matmul(node: Node) -> Any:
    a = node[0] if node[0].rank > 1 else mb.expand_dims(x=node[0], axes=[0])
    b = node[1] if node[1].rank > 1 else mb.expand_dims(x=node[1], axes=[1])
    return shaped(mb.matmul(x=a, y=b), node.shape)


def gemm(node: Node) -> Any:
    def scaled(x: Any, factor: float) -> Any:
        return x if factor == 1 else mb.mul(x=x, y=node.constant(factor))

    turned = {"transpose_x": bool(node["transA"]), "transpose_y": bool(node["transB"])}
    y, beta = scaled(mb.matmul(x=node[0], y=node[1], **turned), node["alpha"]), node["beta"]
    return y if node[2] is None else mb.add(x=y, y=scaled(node[2], beta))


def clip(node: Node) -> Any:
    y = node[0] if node[1] is None else mb.maximum(x=node[0], y=node[1])
    return y if node[2] is None else mb.minimum(x=y, y=node[2])


def gather(node: Node) -> Any:
    indices, size = node[1], node.shape_of(0)[node["axis"]]
    wrapped = mb.select(cond=mb.less(x=indices, y=0), a=mb.add(x=indices, y=size), b=indices)
    return mb.gather(x=node[0], indices=wrapped, axis=node["axis"])


def reduction(op: str) -> Rule:
    def rule(node: Node) -> Any:
        if not all(node.shape_of(0)):
            raise node.refuse("an empty input")
        axes, keep = node.axes(), bool(node["keepdims"])
        return getattr(mb, op)(x=node[0], axes=axes, keep_dims=keep) if axes else node[0]

    return rule


def global_pool(op: str) -> Rule:
    def rule(node: Node) -> Any:
        return getattr(mb, op)(x=node[0], axes=list(range(2, len(node.shape))), keep_dims=True)

    return rule


def sliding(node: Node) -> dict[str, Any]:
    window = node.window()
    pads = [amount for pair in window.pads for amount in pair]
    return {"x": node[0], "strides": window.strides, "pad_type": "custom", "pad": pads}


def conv(node: Node) -> Any:
    bias = {} if node[2] is None else {"bias": node[2]}
    dilations = node.window().dilations
    return mb.conv(
        weight=node[1], dilations=dilations, groups=node["group"], **sliding(node), **bias
    )


def pool(node: Node, op: Callable[..., Any]) -> Any:
    if max(node.window().dilations) > 1:
        raise node.refuse("dilations")
    return op(kernel_sizes=node.window().kernel, **sliding(node))


def average_pool(node: Node) -> Any:
    window = node.window()
    y = pool(node, mb.avg_pool)  # It divides by the whole window.
    correction = math.prod(window.kernel) / window.counts(node["count_include_pad"])
    return y if (correction == 1).all() else mb.mul(x=y, y=node.constant(correction))


def batch_norm(node: Node) -> Any:
    channels = (node.shape[1], *[1] * (len(node.shape) - 2))
    scale, bias, mean, variance = (shaped(node[index], channels) for index in range(1, 5))
    _ = node["momentum"]  # It matters only in training.
    factor = mb.mul(x=scale, y=mb.rsqrt(x=variance, epsilon=node["epsilon"]))
    return mb.add(x=mb.mul(x=mb.sub(x=node[0], y=mean), y=factor), y=bias)


def layer_norm(node: Node) -> Any:
    rank = len(node.shape)
    axes = list(range(node["axis"] % rank, rank))
    y = mb.mul(x=mb.layer_norm(x=node[0], axes=axes, epsilon=node["epsilon"]), y=node[1])
    return y if node[2] is None else mb.add(x=y, y=node[2])


def slice_(node: Node) -> Any:
    taken = node.slices()
    return mb.slice_by_index(
        x=node[0],
        begin=[each.start for each in taken],
        end=[max(each.stop, 0) for each in taken],
        stride=[each.step for each in taken],
        end_mask=[not 0 <= e.stop < size for e, size in zip(taken, node.shape_of(0), strict=True)],
    )


def split(node: Node) -> Any:
    sizes = [shape[node["axis"]] for shape in node.shapes]
    return mb.split(x=node[0], split_sizes=sizes, axis=node["axis"]) if sizes[1:] else node[0]


def pad(node: Node) -> Any:
    amounts = [amount for pair in node.paddings() for amount in pair]
    return mb.pad(x=node[0], pad=amounts, constant_val=float(node.numbers(2) or 0))


def if_(node: Node) -> Any:
    def branch(name: str) -> Callable[[], list[Any]]:
        outputs = node.branch(name)
        return lambda: [mb.identity(x=y) for y in outputs()]  # A block must make what it returns.

    yes, no = branch("then_branch"), branch("else_branch")
    return mb.cond(pred=shaped(node[0], ()), _true_fn=yes, _false_fn=no)


RULES: dict[str, Rule] = {
    "Abs": unary("abs"),
    "Add": binary("add"),
    "And": binary("logical_and"),
    "ArgMax": lambda node: mb.reduce_argmax(
        x=node[0], axis=node["axis"], keep_dims=bool(node["keepdims"])
    ),
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Cast": lambda node: mb.cast(x=node[0], dtype=MIL_TYPES[node.dtype.name]),
    "Ceil": unary("ceil"),
    "Clip": clip,
    "Concat": lambda node: mb.concat(values=node.operands(), axis=node["axis"]),
    "Conv": conv,
    "Cos": unary("cos"),
    "Div": floats_only(binary("real_div")),
    "Equal": binary("equal"),
    "Erf": unary("erf"),
    "Exp": unary("exp"),
    "Expand": expand,
    "Flatten": reshape,
    "Floor": unary("floor"),
    "Gather": gather,
    "Gelu": lambda node: mb.gelu(
        x=node[0], mode="TANH_APPROXIMATION" if node["approximate"] == "tanh" else "EXACT"
    ),
    "Gemm": gemm,
    "GlobalAveragePool": global_pool("reduce_mean"),
    "GlobalMaxPool": global_pool("reduce_max"),
    "Greater": binary("greater"),
    "GreaterOrEqual": binary("greater_equal"),
    "HardSigmoid": lambda node: mb.sigmoid_hard(x=node[0], alpha=node["alpha"], beta=node["beta"]),
    "HardSwish": lambda node: mb.mul(
        x=node[0], y=mb.sigmoid_hard(x=node[0], alpha=1 / 6, beta=0.5)
    ),
    "Identity": lambda node: node[0],
    "If": if_,
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda node: mb.leaky_relu(x=node[0], alpha=node["alpha"]),
    "Less": binary("less"),
    "LessOrEqual": binary("less_equal"),
    # By default MIL adds a small number to the operand of these two.
    "Log": unary("log", epsilon=0.0),
    "Reciprocal": unary("inverse", epsilon=0.0),
    "MatMul": matmul,
    "Max": binary("maximum"),
    "MaxPool": lambda node: pool(node, mb.max_pool),
    "Min": binary("minimum"),
    "Mul": binary("mul"),
    "Neg": lambda node: mb.mul(x=node[0], y=node.constant(-1)),
    "Not": unary("logical_not"),
    "Or": binary("logical_or"),
    "Pad": pad,
    "Pow": floats_only(lambda node: mb.pow(x=node[0], y=mb.cast(x=node[1], dtype="fp32"))),
    "ReduceMax": reduction("reduce_max"),
    "ReduceMean": floats_only(reduction("reduce_mean")),
    "ReduceMin": reduction("reduce_min"),
    "ReduceSum": reduction("reduce_sum"),
    "Relu": unary("relu"),
    "Reshape": reshape,
    "Sigmoid": unary("sigmoid"),
    "Sin": unary("sin"),
    "Slice": slice_,
    "Softmax": lambda node: mb.softmax(x=node[0], axis=node["axis"]),
    "Softplus": unary("softplus"),
    "Split": split,
    "Sqrt": unary("sqrt"),
    "Squeeze": reshape,
    "Sub": binary("sub"),
    "Sum": binary("add"),
    "Tanh": unary("tanh"),
    "Tile": lambda node: mb.tile(x=node[0], reps=node.numbers(1)),
    "Transpose": lambda node: mb.transpose(
        x=node[0], perm=node["perm"] or np.arange(len(node.shape), dtype=np.int32)[::-1]
    ),
    "Unsqueeze": reshape,
    "Where": lambda node: mb.select(cond=node[0], a=node[1], b=node[2]),
}
