"""The graphs that several conformance tests share, with their answers from NumPy."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx

from shapebench.arrays import Array
from shapebench.testing.harness import Example, parse

WIDTH = 8

DOUBLING = """g (float[3] x, int64 count) => (float[3] y) <bool go = {1}> {
    y = Loop(count, go, x) <body = twice (int64 step, bool going, float[3] before)
        => (bool still_going, float[3] after) {
        still_going = Identity(going)  after = Add(before, before) }> }"""

# ONNX's name, an operator, its two operands and the result. Each would change in a narrower type.
TYPES: dict[str, tuple[str, str, Sequence[Any], Sequence[Any], Sequence[Any]]] = {
    "float16": ("float16", "Add", [1024, -0.5], [1, 0.25], [1025, -0.25]),
    "bfloat16": ("bfloat16", "Concat<axis = 0>", [2.0**100], [-3], [2.0**100, -3]),
    "float64": ("double", "Add", [1, -1], [2**-40, 3], [1 + 2**-40, 2]),
    "int8": ("int8", "Add", [100, -100], [27, -28], [127, -128]),
    "uint8": ("uint8", "Add", [200, 1], [55, 2], [255, 3]),
    "int32": ("int32", "Add", [2**30, -5], [1, 2], [2**30 + 1, -3]),
    "int32 division": ("int32", "Div", [-7, 7, 9], [2, -2, 5], [-3, -3, 1]),
    "int64": ("int64", "Add", [2**30, -5], [1, 2], [2**30 + 1, -3]),
    "int64 beyond 32 bits": ("int64", "Add", [2**60, -5], [1, 2], [2**60 + 1, -3]),
    "bool": ("bool", "And", [True, True, False], [True, False, False], [True, False, False]),
    "str": ("string", "Concat<axis = 0>", ["a", "é"], ["bc"], ["a", "é", "bc"]),
}

_random = np.random.default_rng(0)


def floats(*shape: int) -> Array:
    return _random.standard_normal(shape, np.float32)


_WEIGHTS = floats(WIDTH, WIDTH)


def layer(batch: int | str) -> onnx.ModelProto:
    port = f"float[{batch}, {WIDTH}]"
    model = parse(f"g ({port} x, {port} b) => ({port} y) {{ sum = Add(x, b)  y = MatMul(sum, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(_WEIGHTS, "w"))
    return model


def layer_examples(batches: Iterable[int]) -> list[Example]:
    pairs = [floats(2, batch, WIDTH) for batch in batches]
    return [({"x": x, "b": b}, {"y": (x + b) @ _WEIGHTS}) for x, b in pairs]


def product(size: int) -> tuple[onnx.ModelProto, Array, Array]:
    """A product with constant weights, where runtimes use threads and cut precision."""
    x, weights = floats(2, size, size)
    model = parse(f"g (float[{size}, {size}] x) => (float[{size}, {size}] y) {{y = MatMul(x, w)}}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model, x, x @ weights
