"""Reading a model while its large tensors stay where they lie in the file."""

from mmap import mmap

import onnx

from shapebench.helpers import Field, field_header, read_fields

LARGE = 4096
"""Tensors of this many bytes stay on disk until they are needed."""

GRAPH, INITIALIZER, RAW_DATA = 7, 5, 9
_DATA_TYPE = 2
# The fields that lead from a model to its tensors, and the kind of message in each.
_INSIDE = {
    "model": {GRAPH: "graph"},
    "graph": {1: "node", INITIALIZER: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
# Packed float_data and double_data have the same bytes as raw_data.
_PACKED: dict[int | None, int] = {onnx.TensorProto.FLOAT: 4, onnx.TensorProto.DOUBLE: 10}


def without_weights(data: mmap, location: str) -> bytes:
    """The model, with each large tensor turned into a reference to its bytes in `location`."""

    def message(kind: str, whole: Field | None) -> bytes:
        parts = []
        for field in read_fields(data, whole):
            inner = _INSIDE[kind].get(field.number)
            if inner and field.end - field.body >= LARGE:
                body = tensor(field) if inner == "tensor" else message(inner, field)
                parts += [field_header(field.number, len(body)), body]
            else:
                parts.append(data[field.start : field.end])
        return b"".join(parts)

    def tensor(whole: Field) -> bytes:
        fields = list(read_fields(data, whole))
        data_type = next((field.varint for field in fields if field.number == _DATA_TYPE), None)
        payloads = [field for field in fields if field.number in (RAW_DATA, _PACKED.get(data_type))]
        if len(payloads) != 1 or (payload := payloads[0]).end - payload.body < LARGE:
            return data[whole.body : whole.end]
        reference = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
        place = {"location": location, "offset": payload.body, "length": payload.end - payload.body}
        for key, value in place.items():
            reference.external_data.add(key=key, value=str(value))
        # Last, as a later field overrides an earlier one.
        rest = data[whole.body : payload.start], data[payload.end : whole.end]
        return b"".join([*rest, reference.SerializeToString()])

    return message("model", None)
