"""Writing a model, with its weights streamed from wherever they lie."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import onnx
import onnx_ir as ir

from shapebench.files import replacing
from shapebench.graph import maps, protos, wire
from shapebench.graph.nodes import collector_paused, graphs_of
from shapebench.helpers import field_header

ONE_FILE_LIMIT = 2**31 - 2**20
"""Protobuf's limit on a message, less room for the headers of the weights."""
_ALIGNMENT = 2**16  # What every system needs to map a tensor straight from the file.


def data_file(path: Path) -> Path:
    """Where the weights of a model beyond 2 GB go."""
    return path.with_name(path.name + ".data")


def save(model: ir.Model, path: Path) -> None:
    """Write one file, or `<name>.data` beside it too. Equal models give equal bytes."""
    with collector_paused(), _weights_set_aside(model) as weights:
        proto = ir.serde.serialize_model(model)
    maps.restore_all(proto)
    _inline_small_references(proto)
    inline = proto.ByteSize() + sum(tensor.nbytes for tensor in weights.values()) < ONE_FILE_LIMIT
    with replacing(path) as draft:
        if inline:
            with draft.open("wb") as file:
                _write_inline(proto, weights, file)
            return
        with replacing(data_file(path)) as data, data.open("wb") as file:
            for stub in _stubs(proto):
                _write_external(stub, weights[protos.location_of(stub).value], file, path)
            draft.write_bytes(proto.SerializeToString(deterministic=True))


@contextmanager
def _weights_set_aside(model: ir.Model) -> Iterator[dict[str, ir.TensorProtocol]]:
    """Swap each large initializer for a stub, whose location is its key in the result."""
    values = [value for graph in graphs_of(model.graph) for value in graph.initializers.values()]
    weights: dict[str, ir.TensorProtocol] = {}
    owners = {}
    for value in values:
        tensor = value.const_value
        if tensor is None or tensor.dtype == ir.DataType.STRING or tensor.nbytes < wire.LARGE:
            continue
        key = f"#{len(weights)}"
        weights[key], owners[key] = tensor, value
        shape = ir.Shape(tensor.shape.numpy())
        value.const_value = ir.ExternalTensor(key, None, None, tensor.dtype, shape=shape, name=key)
    try:
        yield weights
    finally:
        for key, value in owners.items():
            value.const_value = weights[key]


def _is_stub(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.external_data) and protos.location_of(tensor).value.startswith("#")


def _stubs(proto: onnx.ModelProto) -> list[onnx.TensorProto]:
    return list(filter(_is_stub, protos.external_tensors(proto)))


def _inline_small_references(proto: onnx.ModelProto) -> None:
    for tensor in protos.external_tensors(proto):
        if not _is_stub(tensor):
            protos.embed(tensor, ir.serde.deserialize_tensor(tensor))


def _write_inline(
    proto: onnx.ModelProto, weights: dict[str, ir.TensorProtocol], file: BinaryIO
) -> None:
    """Write the graph, then append the main graph's weights to it one by one."""
    streamed, small = [], []
    for stub in proto.graph.initializer:
        if not _is_stub(stub):
            small.append(stub)
            continue
        tensor = weights[protos.location_of(stub).value]
        protos.clear_reference(stub)
        head = stub.SerializeToString() + field_header(wire.RAW_DATA, tensor.nbytes)
        streamed.append((field_header(wire.INITIALIZER, len(head) + tensor.nbytes) + head, tensor))
    proto.graph.ClearField("initializer")
    proto.graph.initializer.extend(small)
    for stub in _stubs(proto):
        protos.embed(stub, weights[protos.location_of(stub).value])
    graph = proto.graph.SerializeToString(deterministic=True)
    proto.ClearField("graph")
    size = len(graph) + sum(len(head) + tensor.nbytes for head, tensor in streamed)
    file.write(proto.SerializeToString(deterministic=True) + field_header(wire.GRAPH, size) + graph)
    for head, tensor in streamed:
        file.write(head)
        _copy(tensor, file)


def _write_external(
    stub: onnx.TensorProto, tensor: ir.TensorProtocol, file: BinaryIO, model: Path
) -> None:
    file.write(bytes(-file.tell() % (_ALIGNMENT if tensor.nbytes >= 16 * _ALIGNMENT else 64)))
    protos.location_of(stub).value = data_file(model).name
    stub.external_data.add(key="offset", value=str(file.tell()))
    stub.external_data.add(key="length", value=str(tensor.nbytes))
    _copy(tensor, file)


def _copy(tensor: ir.TensorProtocol, file: BinaryIO) -> None:
    if isinstance(tensor, ir.ExternalTensor):
        tensor.tofile(file)  # Copies in the kernel, so nothing becomes resident.
    else:
        file.write(tensor.tobytes())
