"""Walking a model in protobuf form."""

from collections.abc import Iterable, Iterator

import onnx
import onnx_ir as ir


def graphs_in(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    """The main graph, then every nested one."""
    yield model.graph
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from (each.g for each in _attributes(nodes) if each.HasField("g"))


def attributes_in(model: onnx.ModelProto) -> Iterator[onnx.AttributeProto]:
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from _attributes(nodes)


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    tensors = [tensor for graph in graphs_in(model) for tensor in graph.initializer]
    tensors += [each.t for each in attributes_in(model) if each.HasField("t")]
    return [tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]


def location_of(tensor: onnx.TensorProto) -> onnx.StringStringEntryProto:
    """The entry that names an external tensor's file."""
    entries = [entry for entry in tensor.external_data if entry.key == "location"]
    entry: onnx.StringStringEntryProto
    entry = entries[-1] if entries else tensor.external_data.add(key="location")
    return entry


def embed(reference: onnx.TensorProto, tensor: ir.TensorProtocol) -> None:
    """Put the bytes in place of the reference to them."""
    clear_reference(reference)
    reference.raw_data = tensor.tobytes()
    if isinstance(tensor, ir.ExternalTensor):
        tensor.release()


def clear_reference(reference: onnx.TensorProto) -> None:
    reference.ClearField("external_data")
    reference.ClearField("data_location")


def _attributes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.AttributeProto]:
    for node in nodes:
        for attribute in node.attribute:
            yield attribute
            if attribute.HasField("g"):
                yield from _attributes(attribute.g.node)
