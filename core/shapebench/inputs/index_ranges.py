"""Which inputs index a table, and so which values they may hold."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import onnx_ir as ir

# The operands whose values an operator passes on, rearranged at most. None: all of them.
PASSED_ON: dict[str, tuple[int, ...] | None] = dict.fromkeys(["Concat", "Max", "Min"])
PASSED_ON |= {"Where": (1, 2)}
PASSED_ON |= dict.fromkeys(
    [
        *("Abs", "Cast", "CastLike", "Compress", "Expand", "Flatten", "Gather", "GatherElements"),
        *("GatherND", "Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile"),
        *("Transpose", "Unsqueeze"),
    ],
    (0,),
)
ALONG_AXIS = {"Gather", "GatherElements", "ScatterElements", "Scatter", "GatherBlockQuantized"}
EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}
"""For EmbedLayerNormalization, the table that each operand indexes."""


@dataclass(frozen=True)
class Indices:
    """The values from `low` up to but without `high` are in every table that an input reaches."""

    low: int
    high: int
    lowest: int
    """Counting from a table's end, ONNX allows values down to this."""

    def __and__(self, other: "Indices") -> "Indices":
        low, lowest = max(self.low, other.low), max(self.lowest, other.lowest)
        return Indices(low, min(self.high, other.high), lowest)


def index_ranges(
    model: ir.Model, names: Collection[str], trust_annotations: bool
) -> dict[str, Indices | None]:
    """For each of these inputs that indexes something, its range; None where a size is unknown.

    Only a graph that has just been canonicalized has annotations that can be trusted.
    """
    ranges: dict[str, Indices | None] = {}
    for value in model.graph.inputs:
        if (
            (name := value.name or "") not in names
            or value.dtype is None
            or not value.dtype.is_integer()
        ):
            continue
        for size, offset in _tables(value, trust_annotations):
            if size is not None:
                found = Indices(max(0, -offset), size - offset, -size - offset)
                ranges[name] = found & (ranges.get(name) or found)
            elif not trust_annotations:
                ranges[name] = None
                break
    return ranges


def _tables(start: ir.Value, trusted: bool) -> Iterator[tuple[int | None, int]]:
    """The size of each table that a value reaches, and what has been added to it on the way."""
    pending, seen = [(start, 0)], set()
    while pending:
        value, offset = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        for node, place in value.uses():
            operands = PASSED_ON.get(node.op_type, ())
            if operands is None or place in operands:
                pending += [(output, offset) for output in node.outputs]
            elif (added := _added(node, place)) is not None:
                pending.append((node.outputs[0], offset + added))
            else:
                yield from ((size, offset) for size in table_sizes(node, place, trusted))


def _added(node: ir.Node, place: int) -> int | None:
    if node.op_type != "Add" and (node.op_type, place) != ("Sub", 0):
        return None
    amount = scalar(node.inputs[1 - place])
    return None if amount is None else amount if node.op_type == "Add" else -amount


def table_sizes(node: ir.Node, place: int, trusted: bool) -> list[int | None]:
    def size(operand: int, axis: int) -> int | None:
        shape = _shape(node.inputs[operand], trusted)
        found = shape[axis] if shape is not None and -len(shape) <= axis < len(shape) else None
        return found if isinstance(found, int) else None

    attribute = node.attributes.get_int
    if node.op_type in ALONG_AXIS and place == 1:
        return [size(0, attribute("axis", attribute("gather_axis", 0)))]
    if node.op_type in ("GatherND", "ScatterND") and place == 1:
        first = attribute("batch_dims", 0)
        return [size(0, first + axis) for axis in range(size(1, -1) or 1)]
    if node.op_type in ("RoiAlign", "CropAndResize") and place == 2:  # Into the batch.
        return [size(0, 0)]
    if node.op_type == "OneHot" and place == 0:
        return [scalar(node.inputs[1])]
    if node.op_type.endswith("EmbedLayerNormalization") and place in EMBEDDING_TABLES:
        return [size(EMBEDDING_TABLES[place], 0)]
    if node.domain not in ("", "com.microsoft", "ai.onnx.ml") and not trusted:
        return [None]  # Perhaps a function, which the canonical graph has inlined.
    return []


def constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    return None if value is None else ir.convenience.get_const_tensor(value)


def scalar(value: ir.Value | None) -> int | None:
    tensor = constant(value)
    return int(tensor.numpy().item()) if tensor is not None and tensor.size == 1 else None


def _shape(value: ir.Value | None, trusted: bool) -> ir.Shape | None:
    if (tensor := constant(value)) is not None:
        return ir.Shape(tensor.shape.numpy())
    node = value.producer() if value else None
    if node is not None and node.op_type in ("Cast", "DequantizeLinear", "Identity"):
        return _shape(node.inputs[0], trusted)
    return value.shape if value is not None and trusted else None
