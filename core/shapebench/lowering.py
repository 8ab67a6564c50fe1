"""One walk over a static ONNX graph, for plugins that lower it by a table of operators.

A table maps each operator's name to a rule: a function from a `Node` to its result in the
plugin's own framework. An operator that has no rule, an attribute that the rule did not read and
an output that it did not return are each `Unsupported`, by name, so a short table is never wrong
by omission. This module imports onnx: import it in `build`, not at the top of an adapter.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from shapebench.backend import Unsupported
from shapebench.helpers import SlidingWindow

__all__ = ["Node", "Rule", "Window", "lower", "plain", "require_types", "variadic"]

Rule = Callable[["Node"], Any]
"""It returns a tensor, or a list or tuple of them for several outputs."""

# All that these say is in the shapes and types of the outputs.
_SETTLED = {
    "Cast": {"to"},
    "Flatten": {"axis"},
    "Reshape": {"allowzero"},
    "Split": {"num_outputs"},
}


def plain(function: Callable[..., Any]) -> Rule:
    """The rule that passes a node's operands to a function."""
    return lambda node: function(*node.operands())


def variadic(function: Callable[[Any, Any], Any]) -> Rule:
    """The rule that folds any number of operands with a function of two."""
    return lambda node: functools.reduce(function, node.operands())


def require_types(graph: ir.Graph, types: Collection[str]) -> None:
    """Decline a graph that takes, reads or computes a type not among these NumPy names."""
    inner = (value for node in graph.all_nodes() for value in (*node.inputs, *node.outputs))
    for value in (*graph.inputs, *inner, *graph.outputs):
        if value is not None and value.dtype is not None and value.dtype.numpy().name not in types:
            raise Unsupported(f"'{value.name}' has the type {value.dtype.name.lower()}")


def lower(
    graph: ir.Graph,
    inputs: Sequence[Any],
    rules: Mapping[str, Rule],
    tensor: Callable[[NDArray[Any]], Any],
) -> list[Any]:
    """The outputs of a job's graph, from `onnx_ir.load`. `tensor` makes a constant of an array."""
    if unknown := sorted({_name(node) for node in graph.all_nodes()} - rules.keys()):
        raise Unsupported(f"it has no rule for {', '.join(unknown)}")
    values = ChainMap(dict(zip(graph.inputs, inputs, strict=True)))
    return _Walk(rules, tensor, graph.opset_imports[""], values).through(graph)


@dataclass(frozen=True)
class Window:
    """How a convolution or a pool slides. Each field has one entry for each spatial axis."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[int, int]]
    """Before and after. They include what `auto_pad` and `ceil_mode` imply."""
    _starts: list[NDArray[np.int_]]
    _sizes: list[int]
    _declared: list[tuple[int, int]]

    def counts(self, with_pads: bool) -> NDArray[np.int_]:
        """What an average divides by, at each place of the output."""
        along = []
        for axis, size in enumerate(self._sizes):
            before, after = self._declared[axis] if with_pads else (0, 0)
            taps = self._starts[axis][:, None] + np.arange(self.kernel[axis]) * self.dilations[axis]
            along.append(((taps >= -before) & (taps < size + after)).sum(axis=1))
        return np.asarray(functools.reduce(np.multiply.outer, along))


class Node:
    """`node[0]` is an operand, or None if absent. `node["axis"]` is an attribute or its default."""

    def __init__(self, node: ir.Node, walk: _Walk) -> None:
        self._node, self._walk = node, walk
        self._unread = set(node.attributes) - _SETTLED.get(node.op_type, set())
        self.shapes = [self._shape(value) for value in node.outputs if value.name]
        """Of all outputs. `shape` and `dtype` are those of the first."""
        self.shape = self.shapes[0]
        self.dtype = _dtype(node.outputs[0])

    def __getitem__(self, key: int | str) -> Any:
        if isinstance(key, int):
            value = self._input(key)
            return None if value is None else self._walk.tensor_of(value)
        self._unread.discard(key)
        return self._attribute(key) if key in self._node.attributes else self._default(key)

    def operands(self) -> list[Any]:
        return [self[index] for index in range(len(self._node.inputs))]

    def shape_of(self, index: int) -> tuple[int, ...]:
        return self._shape(self._node.inputs[index])

    def dtype_of(self, index: int) -> np.dtype[Any]:
        return _dtype(self._node.inputs[index])

    def known(self, index: int) -> NDArray[Any] | None:
        """The operand's values, if it is a constant."""
        value = self._input(index)
        return None if value is None or value.const_value is None else value.const_value.numpy()

    def numbers(self, index: int) -> Any:
        """An operand that must be constant, such as axes, as Python's numbers. None if absent."""
        if (known := self.known(index)) is None and self._input(index) is not None:
            raise self.refuse(f"an input {index} that is not constant")
        return None if known is None else known.tolist()

    def constant(self, values: Any, dtype: np.dtype[Any] | None = None) -> Any:
        """A new constant, by default of the node's own type."""
        return self._walk.tensor(np.asarray(values, dtype or self.dtype))

    def refuse(self, what: str) -> Unsupported:
        return Unsupported(f"{_name(self._node)} '{self._node.name}' has {what}")

    def branch(self, name: str) -> Callable[[], list[Any]]:
        """A function that lowers a branch of an If, and returns its outputs."""
        return functools.partial(self._walk.through, self[name])

    def axes(self) -> list[int]:
        """Those that a reduction removes, none negative. With none, it does nothing."""
        rank, idle = len(self.shape_of(0)), self["noop_with_empty_axes"]
        return sorted(axis % rank for axis in self.numbers(1) or range(0 if idle else rank))

    def slices(self) -> list[range]:
        """The indices that a Slice takes along every axis."""
        taken = [range(size) for size in self.shape_of(0)]
        starts = self.numbers(1)
        axes, steps = self.numbers(3) or range(len(starts)), self.numbers(4) or [1] * len(starts)
        for axis, start, step in zip(axes, starts, steps, strict=True):
            size = len(taken[axis])
            first = max(0, min(start + size * (start < 0), size - (step < 0)))
            taken[axis] = range(first, first + step * self.shape[axis], step)
        return taken

    def paddings(self) -> list[tuple[int, int]]:
        """What a Pad adds before and after along every axis."""
        amounts, rank = self.numbers(1), len(self.shape)
        pads = [(0, 0)] * rank
        for place, axis in enumerate(self.numbers(3) or range(rank)):
            pads[axis] = (amounts[place], amounts[place + len(amounts) // 2])
        if min(amounts, default=0) < 0:
            raise self.refuse("negative pads")
        return pads

    def window(self) -> Window:
        sizes, places = list(self.shape_of(0)[2:]), self.shape[2:]
        kernel = self["kernel_shape"] or list(self.shape_of(1)[2:])
        axes, declared, pads, starts = SlidingWindow.axes(kernel, self.__getitem__), [], [], []
        self._unread.discard("ceil_mode")  # The output's shape tells how far the window goes.
        for axis, size, count in zip(axes, sizes, places, strict=True):
            before, after, overhang = axis.padding(size, count)
            declared.append((before, after))
            pads.append((before, after + overhang))
            starts.append(np.arange(count) * axis.stride - before)
        strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
        return Window(kernel, strides, dilations, pads, starts, sizes, declared)

    def _input(self, index: int) -> ir.Value | None:
        return self._node.inputs[index] if index < len(self._node.inputs) else None

    def _shape(self, value: ir.Value | None) -> tuple[int, ...]:
        if value is None or value.shape is None or not value.shape.is_static():
            raise self.refuse("a tensor whose size is not fixed")
        return value.shape.numpy()

    def _attribute(self, name: str) -> Any:
        value = self._node.attributes[name].value
        return list(value) if isinstance(value, tuple) else value

    def _default(self, name: str) -> Any:
        schema = onnx.defs.get_schema(self._node.op_type, self._walk.opset, self._node.domain)
        if name not in schema.attributes or not schema.attributes[name].default_value.type:
            return None
        value = onnx.helper.get_attribute_value(schema.attributes[name].default_value)
        return value.decode() if isinstance(value, bytes) else value

    def _apply(self, rule: Rule) -> dict[ir.Value, Any]:
        result = rule(self)
        results = list(result) if isinstance(result, list | tuple) else [result]
        for name in sorted(self._unread):
            if self._attribute(name) != self._default(name):
                raise self.refuse(f"the attribute {name}={self._attribute(name)}")
        for index, value in enumerate(self._node.outputs):
            if index >= len(results) and (value.uses() or value.is_graph_output()):
                raise self.refuse(f"its output {index} in use")
        return dict(zip(self._node.outputs, results, strict=False))


@dataclass
class _Walk:
    rules: Mapping[str, Rule]
    tensor: Callable[[NDArray[Any]], Any]
    opset: int
    values: ChainMap[ir.Value, Any]

    def through(self, graph: ir.Graph) -> list[Any]:
        # What a branch makes, its constants included, does not exist outside it.
        inner = _Walk(self.rules, self.tensor, self.opset, self.values.new_child())
        for node in graph:
            inner.values.update(Node(node, inner)._apply(self.rules[_name(node)]))
        return [inner.tensor_of(value) for value in graph.outputs]

    def tensor_of(self, value: ir.Value) -> Any:
        """Constants are made on first use: most sizes and axes never become tensors."""
        if value not in self.values:
            assert value.const_value is not None
            self.values[value] = self.tensor(value.const_value.numpy())
        return self.values[value]


def _name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def _dtype(value: ir.Value | None) -> np.dtype[Any]:
    assert value is not None and value.dtype is not None
    return value.dtype.numpy()
