"""Just enough of protobuf's wire format to leave large tensors where they lie in a file."""

from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

import onnx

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
_PACKED: dict[int, int] = {onnx.TensorProto.FLOAT: 4, onnx.TensorProto.DOUBLE: 10}
_VARINT, _SIZED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int
    start: int
    body: int
    end: int


def header(number: int, size: int) -> bytes:
    """What precedes a field of `size` bytes."""
    encoded = bytearray()
    for value in (number << 3 | _SIZED, size):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def without_weights(data: mmap, location: str) -> bytes:
    """The model, with each large tensor turned into a reference to its bytes in `location`."""

    def message(kind: str, start: int, end: int) -> bytes:
        parts = []
        for field in _fields(data, start, end):
            inner = _INSIDE[kind].get(field.number)
            if inner and field.end - field.body >= LARGE:
                span = field.body, field.end
                body = tensor(*span) if inner == "tensor" else message(inner, *span)
                parts += [header(field.number, len(body)), body]
            else:
                parts.append(data[field.start : field.end])
        return b"".join(parts)

    def tensor(start: int, end: int) -> bytes:
        fields = list(_fields(data, start, end))
        data_type = next((data[field.body] for field in fields if field.number == _DATA_TYPE), 0)
        payloads = [field for field in fields if field.number in (RAW_DATA, _PACKED.get(data_type))]
        if len(payloads) != 1 or (payload := payloads[0]).end - payload.body < LARGE:
            return data[start:end]
        reference = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
        place = {"location": location, "offset": payload.body, "length": payload.end - payload.body}
        for key, value in place.items():
            reference.external_data.add(key=key, value=str(value))
        # Last, as a later field overrides an earlier one.
        rest = data[start : payload.start], data[payload.end : end]
        return b"".join([*rest, reference.SerializeToString()])

    return message("model", 0, len(data))


def _fields(data: mmap, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        tag, body = _varint(data, position)
        if (kind := tag & 7) == _SIZED:
            size, body = _varint(data, body)
            stop = body + size
        elif kind == _VARINT:
            stop = _varint(data, body)[1]
        elif kind in _FIXED_WIDTHS:
            stop = body + _FIXED_WIDTHS[kind]
        else:
            raise ValueError("not a protobuf message")
        if stop > end or tag < 8:
            raise ValueError("a field is invalid or cut off")
        yield _Field(tag >> 3, position, body, stop)
        position = stop


def _varint(data: mmap, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("a number is invalid or cut off")
