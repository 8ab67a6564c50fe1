"""onnx-ir has no map type. There, a map is a sequence of its values, marked with its key type."""

import onnx
import onnx_ir as ir

from shapebench.graph import protos

_MARK = "shapebench.map:"


def key_type(kind: ir.TypeProtocol) -> ir.DataType | None:
    """None unless the type stands for a map."""
    mark = kind.denotation or ""
    return ir.DataType(int(mark.removeprefix(_MARK))) if mark.startswith(_MARK) else None


def restore_all(model: onnx.ModelProto) -> None:
    for graph in protos.graphs_in(model):
        for value in (*graph.input, *graph.output, *graph.value_info):
            restore_maps(value.type)


def hide_maps(kind: onnx.TypeProto) -> None:
    if (inner := _inner(kind)) is None:
        return
    hide_maps(inner)
    if kind.HasField("map_type"):
        kind.denotation, values = f"{_MARK}{kind.map_type.key_type}", inner.SerializeToString()
        kind.sequence_type.elem_type.ParseFromString(values)


def restore_maps(kind: onnx.TypeProto) -> None:
    if (inner := _inner(kind)) is None:
        return
    restore_maps(inner)
    if kind.denotation.startswith(_MARK):
        key, values = int(kind.denotation.removeprefix(_MARK)), inner.SerializeToString()
        kind.Clear()
        kind.map_type.key_type = key
        kind.map_type.value_type.ParseFromString(values)


def _inner(kind: onnx.TypeProto) -> onnx.TypeProto | None:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return kind.sequence_type.elem_type
        case "optional_type":
            return kind.optional_type.elem_type
        case "map_type":
            return kind.map_type.value_type
    return None
