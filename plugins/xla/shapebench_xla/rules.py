"""ONNX's operators in JAX."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from shapebench.lowering import Node, Rule, Window, plain, variadic


def reduction(function: Callable[..., Any]) -> Rule:
    def rule(node: Node) -> Any:
        if not all(node.shape_of(0)):
            raise node.refuse("an empty input")
        reduced = function(node[0], node.axes(), keepdims=bool(node["keepdims"]))
        return reduced.astype(node.dtype)  # NumPy's rules widen integers.

    return rule


def reshape(node: Node) -> Any:
    return node[0].reshape(node.shape)


def divide(node: Node) -> Any:
    return lax.div(*jnp.broadcast_arrays(node[0], node[1]))  # Integers round toward zero.


def power(node: Node) -> Any:
    exponent = node.known(1)
    if exponent is not None and exponent.shape == () and exponent in (2, 3):
        return lax.integer_pow(node[0], int(exponent))
    return jnp.power(node[0], node[1]).astype(node.dtype)


def gemm(node: Node) -> Any:
    a, b = node[0].T if node["transA"] else node[0], node[1].T if node["transB"] else node[1]
    product = node.constant(node["alpha"]) * (a @ b)
    beta = node.constant(node["beta"])
    return product if node[2] is None else product + beta * node[2]


def per_channel(node: Node, index: int) -> Any:
    return node[index].reshape(-1, *[1] * (len(node.shape) - 2))


def depthwise(node: Node, window: Window) -> Any:
    """As a sum of shifted products, which fuses into one loop. XLA's own is many times slower."""
    x, terms = jnp.pad(node[0], [(0, 0), (0, 0), *window.pads]), []
    for tap in np.ndindex(*window.kernel):
        along = zip(tap, window.dilations, window.strides, node.shape[2:], strict=True)
        shifted = (slice(t * d, t * d + (size - 1) * s + 1, s) for t, d, s, size in along)
        terms.append(x[:, :, *shifted] * node[1][:, 0, *tap].reshape(-1, *[1] * len(tap)))
    return sum(terms[1:], terms[0])


def conv(node: Node) -> Any:
    window, groups = node.window(), node["group"]
    if 1 < groups == node.shape[1] == node.shape_of(0)[1] and np.prod(window.kernel) <= 49:
        y = depthwise(node, window)
    else:
        y = lax.conv_general_dilated(
            node[0],
            node[1],
            window.strides,
            window.pads,
            rhs_dilation=window.dilations,
            feature_group_count=groups,
        )
    return y if node[2] is None else y + per_channel(node, 2)


def pool(node: Node, start: float, combine: Callable[[Any, Any], Any]) -> Any:
    window = node.window()
    return lax.reduce_window(
        node[0],
        np.array(start, node.dtype),
        combine,
        [1, 1, *window.kernel],
        [1, 1, *window.strides],
        [(0, 0), (0, 0), *window.pads],
        window_dilation=[1, 1, *window.dilations],
    )


def max_pool(node: Node) -> Any:
    return pool(node, np.iinfo(node.dtype).min if node.dtype.kind in "iu" else -np.inf, lax.max)


def average_pool(node: Node) -> Any:
    counts = node.window().counts(node["count_include_pad"])
    return pool(node, 0, lax.add) / node.constant(counts)


def global_pool(function: Callable[..., Any]) -> Rule:
    return lambda node: function(node[0], range(2, len(node.shape)), keepdims=True)


def batch_norm(node: Node) -> Any:
    scale, bias, mean, variance = (per_channel(node, index) for index in range(1, 5))
    _ = node["momentum"]  # It matters only in training.
    y = (node[0] - mean) * (scale * lax.rsqrt(variance + node["epsilon"])) + bias
    return y.astype(node.dtype)


def layer_norm(node: Node) -> Any:
    x = node[0].astype(jnp.promote_types(node.dtype, np.float32))
    axes = range(node["axis"] % x.ndim, x.ndim)
    mean = x.mean(axes, keepdims=True)
    inverse = lax.rsqrt(jnp.square(x - mean).mean(axes, keepdims=True) + node["epsilon"])
    y = ((x - mean) * inverse).astype(node.dtype) * node[1]
    return y if node[2] is None else y + node[2], mean.astype("f4"), inverse.astype("f4")


def slice_(node: Node) -> Any:
    taken = (slice(r.start, None if r.stop < 0 else r.stop, r.step) for r in node.slices())
    return node[0][tuple(taken)]


def split(node: Node) -> Any:
    axis = node["axis"]
    return lax.split(node[0], [shape[axis] for shape in node.shapes], axis % len(node.shape))


def pad(node: Node) -> Any:
    mode = node["mode"]
    fill = {"constant_values": node[2]} if mode == "constant" and node[2] is not None else {}
    return jnp.pad(node[0], node.paddings(), mode, **fill)


def if_(node: Node) -> Any:
    return lax.cond(node[0].reshape(()), node.branch("then_branch"), node.branch("else_branch"))


RULES: dict[str, Rule] = {
    "Abs": plain(jnp.abs),
    "Add": plain(jnp.add),
    "And": plain(jnp.logical_and),
    "ArgMax": lambda node: jnp.argmax(node[0], node["axis"], keepdims=bool(node["keepdims"])),
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Cast": lambda node: node[0].astype(node.dtype),
    "Ceil": plain(jnp.ceil),
    "Clip": lambda node: jnp.clip(node[0], node[1], node[2]),
    "Concat": lambda node: jnp.concatenate(node.operands(), node["axis"]),
    "Conv": conv,
    "Cos": plain(jnp.cos),
    "Div": divide,
    "Equal": plain(jnp.equal),
    "Erf": plain(lax.erf),
    "Exp": plain(jnp.exp),
    "Expand": lambda node: jnp.broadcast_to(node[0], node.shape),
    "Flatten": reshape,
    "Floor": plain(jnp.floor),
    "Gather": lambda node: jnp.take(node[0], node[1], node["axis"]),
    "Gelu": lambda node: jax.nn.gelu(node[0], node["approximate"] == "tanh"),
    "Gemm": gemm,
    "GlobalAveragePool": global_pool(jnp.mean),
    "GlobalMaxPool": global_pool(jnp.max),
    "Greater": plain(jnp.greater),
    "GreaterOrEqual": plain(jnp.greater_equal),
    "HardSigmoid": lambda node: jnp.clip(node[0] * node["alpha"] + node["beta"], 0, 1),
    "HardSwish": plain(jax.nn.hard_swish),
    "Identity": lambda node: node[0],
    "If": if_,
    "IsNaN": plain(jnp.isnan),
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda node: jax.nn.leaky_relu(node[0], node["alpha"]),
    "Less": plain(jnp.less),
    "LessOrEqual": plain(jnp.less_equal),
    "Log": plain(jnp.log),
    "LogSoftmax": lambda node: jax.nn.log_softmax(node[0], node["axis"]),
    "MatMul": plain(jnp.matmul),
    "Max": variadic(jnp.maximum),
    "MaxPool": max_pool,
    "Min": variadic(jnp.minimum),
    "Mul": plain(jnp.multiply),
    "Neg": plain(jnp.negative),
    "Not": plain(jnp.logical_not),
    "Or": plain(jnp.logical_or),
    "PRelu": plain(lambda x, slope: jnp.where(x < 0, x * slope, x)),
    "Pad": pad,
    "Pow": power,
    "Reciprocal": plain(jnp.reciprocal),
    "ReduceMax": reduction(jnp.max),
    "ReduceMean": reduction(jnp.mean),
    "ReduceMin": reduction(jnp.min),
    "ReduceSum": reduction(jnp.sum),
    "Relu": plain(jax.nn.relu),
    "Reshape": reshape,
    "Sigmoid": plain(jax.nn.sigmoid),
    "Sin": plain(jnp.sin),
    "Slice": slice_,
    "Softmax": lambda node: jax.nn.softmax(node[0], node["axis"]),
    "Softplus": plain(jax.nn.softplus),
    "Split": split,
    "Sqrt": plain(jnp.sqrt),
    "Squeeze": reshape,
    "Sub": plain(jnp.subtract),
    "Sum": variadic(jnp.add),
    "Tanh": plain(jnp.tanh),
    "Tile": lambda node: jnp.tile(node[0], node.numbers(1)),
    "Transpose": lambda node: jnp.transpose(node[0], node["perm"]),
    "Unsqueeze": reshape,
    "Where": plain(jnp.where),
}
