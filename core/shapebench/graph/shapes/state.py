"""What is known about each value of a graph."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import Array, attribute, operand, read, stored
from shapebench.graph.shapes.sizes import Dims, Size, Symbols

SMALL = 1024
"""Constants of up to this many elements are looked at freely. Larger ones are weights."""
SHAPE_LIKE = 64
"""Integer tensors of up to this many elements may hold symbolic sizes."""

RunNode = Callable[[bytes, dict[str, Array]], list[Array] | None]
"""Computes a model of one node on the reference runtime. None if that cannot be done."""


class InferenceState:
    """Shapes and values, learned node by node. Types are kept on the values themselves."""

    def __init__(self, opsets: Mapping[str, int], fold_limit: int, run_node: RunNode) -> None:
        self.opsets = opsets
        self.fold_limit = fold_limit
        self.run_node = run_node
        self.symbols = Symbols()
        self.shapes: dict[ir.Value, Dims | None] = {}
        """Of a sequence, the shape that all its tensors have, if that is static."""
        self.empty: set[ir.Value] = set()
        """Sequences that hold nothing."""
        self.arrays: dict[ir.Value, Array] = {}
        """Results that were computed ahead of time."""
        self.deferred: dict[ir.Value, int] = {}
        """Results too large to store, with the bytes that computing them would take."""
        self.credit: dict[ir.Value, int] = {}
        """For a folded constant, how many of its bytes replace bytes of the original file."""
        self.symbolic: dict[ir.Value, Array] = {}
        """Small integer tensors that are partly known, as arrays of sizes."""
        self.from_shapes: set[ir.Value] = set()
        """Values that are computed from shapes and constants alone."""
        self.blockers: dict[ir.Node, None] = {}
        """The nodes at which sizes stop following from the inputs' shapes."""
        self.failing_branches: dict[ir.Node, tuple[bool, str]] = {}
        """For an If, the condition under which it is certain to fail, and why."""
        self.declared_names: Mapping[str, Size] | None = None
        """What the names in declared shapes stand for. None: those shapes no longer hold."""
        self.behind_custom: set[ir.Value] = set()
        """Values with open sizes that an unknown operator leads to."""
        self.memo: dict[Hashable, Any] = {}
        self._constants: dict[Hashable, ir.Value] = {}
        self._signatures: dict[ir.Node, Hashable] = {}

    @property
    def opset(self) -> int:
        return self.opsets.get("", 1)

    def shape(self, value: ir.Value | None) -> Dims | None:
        if value is None:
            return None
        if value not in self.shapes and (tensor := stored(value)) is not None:
            self.shapes[value] = tuple(tensor.shape.numpy())
        return self.shapes.get(value)

    def is_known(self, value: ir.Value | None) -> bool:
        return value in self.arrays or stored(value) is not None

    def array(self, value: ir.Value) -> Array:
        """The contents of a known value, however large."""
        tensor = stored(value)
        return self.arrays[value] if tensor is None else read(tensor)

    def small(self, value: ir.Value | None) -> Array | None:
        """The contents of a value that is known and no weight."""
        if value is None:
            return None
        if value not in self.arrays and (tensor := stored(value)) is not None:
            if tensor.size > SMALL or tensor.dtype == ir.DataType.STRING:
                return None
            self.arrays[value] = read(tensor)
        array = self.arrays.get(value)
        return array if array is not None and array.size <= SMALL else None

    def elements(self, value: ir.Value | None) -> Array | None:
        """A short integer tensor as an array of sizes, with None for each that is unknown."""
        if value is None or value.dtype is None or not value.dtype.is_integer():
            return None
        if (array := self.small(value)) is not None:
            return array.astype(object)
        if value in self.symbolic:
            return self.symbolic[value]
        dims = self.shape(value)
        if dims is None or len(dims) > 1 or not all(isinstance(dim, int) for dim in dims):
            return None
        return np.full(dims, None) if sum(dims) <= SHAPE_LIKE else None

    def sizes(self, node: ir.Node, index: int, name: str = "") -> list[Size] | None:
        """An integer operand, which older opsets take as the attribute `name`."""
        if name in node.attributes:
            return list(np.atleast_1d(attribute(node, name)).tolist())
        elements = self.elements(operand(node, index))
        return None if elements is None else list(elements.flat)

    def ints(self, node: ir.Node, index: int, name: str = "") -> list[int] | None:
        """The same, if it is fully known."""
        sizes = self.sizes(node, index, name)
        return sizes if sizes is not None and all(type(size) is int for size in sizes) else None

    def forget(self, value: ir.Value) -> None:
        self.shapes[value] = None
        self.arrays.pop(value, None)
        self.symbolic.pop(value, None)
        self.deferred.pop(value, None)
        self.from_shapes.discard(value)
        self.empty.discard(value)

    def copy(self, source: ir.Value, target: ir.Value) -> None:
        """Note that `target` is `source` under another name."""
        self.forget(target)
        target.type, self.shapes[target] = source.type or target.type, self.shape(source)
        if (array := self.small(source)) is not None:
            self.arrays[target] = array
        elif source in self.symbolic:
            self.symbolic[target] = self.symbolic[source]
        if source in self.from_shapes or self.is_known(source):
            self.from_shapes.add(target)

    def constant(self, contents: Array | ir.TensorProtocol, name: str | None = None) -> ir.Value:
        """A constant that belongs to no graph yet. Equal ones are one value, weights aside."""
        is_array = isinstance(contents, np.ndarray)
        tensor = ir.Tensor(contents) if isinstance(contents, np.ndarray) else contents
        key: Hashable = id(tensor)
        if tensor.dtype != ir.DataType.STRING and (is_array or tensor.size <= SMALL):
            digest = hashlib.sha256(read(tensor).ravel().view(np.uint8).data).digest()
            key = tensor.dtype, tensor.shape.numpy(), digest
        if key not in self._constants:
            kind = ir.TensorType(tensor.dtype)
            self._constants[key] = ir.Value(name=name or "constant", type=kind, const_value=tensor)
        return self._constants[key]

    def start_afresh(self) -> None:
        """Before a sweep: forget what it will infer again, and weights that lost their users."""
        self.symbols.forget_made()
        self.blockers.clear()
        for key, value in list(self._constants.items()):
            tensor = value.const_value
            if tensor is not None and tensor.size > SMALL and not value.uses():
                del self._constants[key]
                value.const_value = None

    def signature(self, node: ir.Node) -> Hashable:
        """All that defines a node without subgraphs, apart from its inputs."""
        if node not in self._signatures:
            attributes = tuple(sorted(map(_attribute_key, node.attributes.values())))
            present = tuple(value.name != "" for value in node.outputs)
            self._signatures[node] = node.op_identifier(), attributes, present
        return self._signatures[node]


def _attribute_key(each: ir.Attr) -> tuple[str, str | bytes]:
    if each.type in (ir.AttributeType.TENSOR, ir.AttributeType.TENSORS):
        return each.name, ir.serde.serialize_attribute(each).SerializeToString()
    return each.name, repr(each.value)  # Unlike ==, this tells 0.0 from -0.0.
