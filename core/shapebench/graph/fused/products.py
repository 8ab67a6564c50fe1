"""Products with a transpose, a scale, an activation or 8-bit arithmetic fused in."""

from collections.abc import Sequence

import onnx_ir as ir

from shapebench.graph.fused.expansion import Declined, Expansion

_PARAMETERS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], ()),
    **dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def fused_matmul(node: Expansion) -> ir.Value:
    product = node.add("MatMul", _turned(node, 0, "A"), _turned(node, 1, "B"))
    alpha = node.attribute("alpha", 1.0)
    return product if alpha == 1 else node.add("Mul", product, alpha)


def fused_gemm(node: Expansion) -> ir.Value:
    attributes = node.given("alpha", "beta", "transA", "transB")
    product = node.add("Gemm", node.input(0), node.input(1), node.optional(2), **attributes)
    names = _PARAMETERS.get(node.attribute("activation"), ())
    return _activated(node, product, [node.attribute(f"activation_{name}") for name in names])


def fused_conv(node: Expansion) -> ir.Value:
    attributes = node.given("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
    product = node.add("Conv", node.input(0), node.input(1), node.optional(2), **attributes)
    total = node.plus(product, node.optional(3))
    return _activated(node, total, node.attribute("activation_params", ()))


def matmul_integer_to_float(node: Expansion) -> ir.Value:
    a, b, a_step, b_step = map(node.input, range(4))
    product = integer_product(node, (a, a_step, node.optional(4)), (b, b_step, node.optional(5)))
    return node.plus(product, node.optional(6))


def dynamic_quantize_matmul(node: Expansion) -> ir.Value:
    a, step, zero = node.edit.add_many("DynamicQuantizeLinear", 3, node.input(0))
    b = node.input(1), node.input(2), node.optional(3)
    return node.plus(integer_product(node, (a, step, zero), b), node.optional(4))


Quantized = tuple[ir.Value, ir.Value, ir.Value | None]
"""Integers, their step and their zero point."""


def integer_product(node: Expansion, left: Quantized, right: Quantized) -> ir.Value:
    (a, a_step, a_zero), (b, b_step, b_zero) = left, right
    if b_zero and not a_zero:  # OpenVINO takes no gap among these inputs.
        a_zero = node.constant(0, node.dtype(a))
    sums = node.cast(node.add("MatMulInteger", a, b, a_zero, b_zero), node.dtype(b_step))
    return node.add("Mul", sums, node.add("Mul", a_step, b_step))


def _turned(node: Expansion, place: int, letter: str) -> ir.Value:
    value = node.input(place)
    matrix, batch = (node.attribute(f"{name}{letter}", 0) for name in ("trans", "transBatch"))
    if not (matrix or batch) or len(order := list(range(len(node.shape(value))))) < 2:
        return value
    if batch:  # The rows are on the first axis.
        order.insert(-1, order.pop(0))
    if matrix:
        order.append(order.pop(-2))
    return node.add("Transpose", value, perm=order)


def _activated(node: Expansion, value: ir.Value, parameters: Sequence[float]) -> ir.Value:
    if not (name := node.attribute("activation", "")):
        return value
    if name == "Clip" and len(parameters) == 2:
        return node.add("Clip", value, *parameters)
    if name not in _PARAMETERS or len(parameters) != len(_PARAMETERS[name]):
        raise Declined(f"the activation {name}")
    return node.add(name, value, **dict(zip(_PARAMETERS[name], parameters, strict=True)))
