"""Small questions about nodes and constants, which every part of the graph layer asks."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

Array = NDArray[Any]
CONTAINERS = (ir.SequenceType, ir.OptionalType)

# Our own list: ONNX's schemas call Gemm unknown and AffineGrid nondeterministic.
_RANDOM = frozenset(
    {"Bernoulli", "Multinomial", "BiasDropout", "BitmaskDropout", "BitmaskBiasDropout", "Sampling"}
    | {f"Random{law}{like}" for law in ("Normal", "Uniform") for like in ("", "Like")}
)


def op(node: ir.Node | None) -> str:
    """A standard operator's name. Others get their domain in front, so as not to pass for one."""
    if node is None:
        return ""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    return default if found is None else found.value


def operand(node: ir.Node, index: int) -> ir.Value | None:
    """An optional input."""
    return node.inputs[index] if index < len(node.inputs) else None


def required(node: ir.Node, index: int = 0) -> ir.Value:
    value = node.inputs[index]
    assert value is not None, "inference has checked the node against its schema"
    return value


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def results(node: ir.Node) -> list[ir.Value]:
    """The outputs that are not left out."""
    return [value for value in node.outputs if value.name != ""]


def bodies(node: ir.Node) -> list[ir.Graph]:
    attributes = node.attributes.data.values()  # Asked of every node many times, so not wrapped.
    return [each.value for each in attributes if each.type == ir.AttributeType.GRAPH]


def graphs_of(graph: ir.Graph) -> Iterator[ir.Graph]:
    """The graph, then every graph nested in it."""
    yield graph
    for node in graph:
        for body in bodies(node):
            yield from graphs_of(body)


def reads(node: ir.Node) -> list[ir.Value]:
    """The node's inputs, and everything that the nodes of its subgraphs read."""
    inner = [value for body in bodies(node) for each in body for value in reads(each)]
    return operands(node) + inner


def has_own_name(node: ir.Node) -> bool:
    """A name that was made up would tell the user nothing."""
    return bool(node.name and not node.name.startswith((f"node_{node.op_type}_", "unnamed_")))


def label(node: ir.Node) -> str:
    """The node as messages name it."""
    if has_own_name(node):
        return f"{node.op_type} '{node.name}'"
    return f"{node.op_type} (output '{node.outputs[0].name}')"


def stored(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor of a constant. An input's default is none, as it can be overridden."""
    return None if value is None or value.is_graph_input() else value.const_value


def static_shape(value: ir.Value | None) -> tuple[int, ...] | None:
    """The declared shape, if it is all numbers."""
    if (tensor := stored(value)) is not None:
        return tuple(tensor.shape.numpy())
    if value is None or value.shape is None or not value.shape.is_static():
        return None
    return value.shape.numpy()


def read(tensor: ir.TensorProtocol) -> Array:
    """The tensor's values, leaving no file mapped or open."""
    if not isinstance(tensor, ir.ExternalTensor):
        return tensor.numpy()
    array = np.array(tensor.numpy())
    tensor.release()
    return array


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy computes in this type itself. onnx-ir's byte order hides that it does."""
    return np.dtype(dtype.type).isbuiltin == 1


def is_random(node: ir.Node) -> bool:
    if op(node) == "Dropout":
        # Random only in training mode, but that is an input and may be unknown.
        mode = operand(node, 2)
        if mode is not None and op(source := mode.producer()) == "Constant":
            assert source is not None
            return bool(read(attribute(source, "value")).any())
        return mode is not None and ((flag := stored(mode)) is None or bool(read(flag).any()))
    return node.op_type in _RANDOM


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is millions of long-lived objects, which the collector would scan over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
