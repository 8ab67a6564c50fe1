"""What a rule for a fused operator works with."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, operand
from shapebench.graph.passes.editor import Editor
from shapebench.graph.shapes.sizes import Dims

Operand = ir.Value | float | Sequence[int] | None
Rule = Callable[["Expansion"], ir.Value | Sequence[ir.Value | None]]

_OLDEST_OPSET = 11  # Which brought Range, and negative axes.


class Declined(Exception):
    """The node has a form that its rule does not know. The message follows "it has"."""


class Expansion:
    """Reads one node, and adds those that replace it. What a rule leaves unread declines it."""

    def __init__(self, node: ir.Node, edit: Editor, opset: int) -> None:
        self.edit, self._node = edit, node
        self.opset = opset
        """No newer operator may be used, as the graph is to be converted to this."""
        self._attributes = set(node.attributes)
        self._inputs = {place for place, value in enumerate(node.inputs) if value is not None}

    def apply(self, rule: Rule) -> list[ir.Value | None]:
        if self.edit.state.opset < _OLDEST_OPSET:
            raise Declined(f"an opset below {_OLDEST_OPSET}")
        result = rule(self)
        results = [result] if isinstance(result, ir.Value) else list(result)
        for name in sorted(self._attributes):
            raise Declined(f"the attribute {name}={attribute(self._node, name)}")
        for place in sorted(self._inputs):
            raise Declined(f"an input {place}")
        results += [None] * (len(self._node.outputs) - len(results))
        for place, (old, new) in enumerate(zip(self._node.outputs, results, strict=False)):
            if new is None and old.uses():
                raise Declined(f"its output {place} in use")
        return results

    def optional(self, place: int) -> ir.Value | None:
        self._inputs.discard(place)
        return operand(self._node, place)

    def input(self, place: int) -> ir.Value:
        if (value := self.optional(place)) is None:
            raise Declined(f"no input {place}")
        return value

    def attribute(self, name: str, default: Any = None) -> Any:
        """One without a default must be there."""
        self._attributes.discard(name)
        if (value := attribute(self._node, name, default)) is None:
            raise Declined(f"no attribute {name}")
        return value

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these attributes that the node has, to be passed on."""
        return {name: self.attribute(name) for name in names if name in self._node.attributes}

    def allow(self, **idle: Any) -> None:
        """Accept these attributes at the values at which they do nothing."""
        self._attributes -= {
            name for name, value in idle.items() if attribute(self._node, name) == value
        }

    def shape(self, value: ir.Value, *ranks: int) -> Dims:
        """Of an input, which must have one of these ranks if any are given."""
        if (dims := self.edit.state.shape(value)) is None:
            raise Declined("an input of unknown rank")
        if ranks and len(dims) not in ranks:
            raise Declined(f"an input of rank {len(dims)}")
        return dims

    def width(self, value: ir.Value) -> int:
        """The last size of an input, which must be fixed."""
        dims = self.shape(value)
        if not dims or not isinstance(dims[-1], int):
            raise Declined("an input whose last size is open")
        return dims[-1]

    def dtype(self, value: ir.Value) -> ir.DataType:
        if value.dtype is None:
            raise Declined("an input of unknown type")
        return value.dtype

    def weights(self, value: ir.Value) -> Array:
        if not self.edit.state.is_known(value):
            raise Declined("weights that are not constant")
        return self.edit.state.array(value)

    def add(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        """A float stands for a constant of the first input's type, and integers for int64."""
        inputs = list(map(self._value, operands))
        while inputs[-1] is None:  # Not every importer takes an empty name.
            inputs.pop()
        return self.edit.add(op_type, *inputs, **attributes)

    def constant(self, contents: Any, dtype: ir.DataType) -> ir.Value:
        return self.edit.state.constant(np.array(contents, dtype.numpy(), order="C"))

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return self.add("Cast", value, to=int(dtype))

    def plus(self, value: ir.Value, term: ir.Value | None) -> ir.Value:
        return value if term is None else self.add("Add", value, term)

    def size(self, value: ir.Value, axis: int) -> ir.Value:
        """A scalar, which is folded if the size is fixed."""
        return self.add("Gather", self.add("Shape", value), axis)

    def count(self, size: ir.Value) -> ir.Value:
        return self.add("Range", 0, size, 1)

    def reshape(self, value: ir.Value, *sizes: ir.Value | int) -> ir.Value:
        """Each size is a scalar or a number, and 0 keeps the one that is there."""
        parts = [[s] if isinstance(s, int) else self.unsqueeze(s, 0) for s in sizes]
        return self.add("Reshape", value, self.add("Concat", *parts, axis=0))

    def unsqueeze(self, value: ir.Value, *axes: int) -> ir.Value:
        return self.edit.with_ints("Unsqueeze", value, axes=list(axes))[0]

    def split(self, value: ir.Value, sizes: Sequence[int], axis: int) -> Sequence[ir.Value]:
        return self.edit.with_ints("Split", value, len(sizes), split=list(sizes), axis=axis)

    def _value(self, given: Operand) -> ir.Value | None:
        if given is None or isinstance(given, ir.Value):
            return given
        if isinstance(given, float):
            return self.constant(given, self.dtype(self.input(0)))
        return self.edit.ints(given)
