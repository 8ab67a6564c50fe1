"""Just enough of protobuf's wire format to find a field without reading the others."""

from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

_VARINT, _SIZED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}


class Field(NamedTuple):
    """The field is `data[start:end]`, and its string or message is `data[body:end]`."""

    number: int
    start: int
    body: int
    end: int
    varint: int | None
    """Its value, without a sign, if it is an integer, an enum or a bool."""


def read_fields(data: bytes | mmap, within: Field | None = None) -> Iterator[Field]:
    """The fields of `data`, or of a message within it. ValueError if that is no message."""
    position, end = (within.body, within.end) if within else (0, len(data))
    while position < end:
        tag, body = _varint(data, position)
        value = None
        if (kind := tag & 7) == _SIZED:
            size, body = _varint(data, body)
            stop = body + size
        elif kind == _VARINT:
            value, stop = _varint(data, body)
        elif kind in _FIXED_WIDTHS:
            stop = body + _FIXED_WIDTHS[kind]
        else:
            raise ValueError("not a protobuf message")
        if stop > end or tag < 8:
            raise ValueError("a field is invalid or cut off")
        yield Field(tag >> 3, position, body, stop, value)
        position = stop


def field_header(number: int, size: int) -> bytes:
    """What precedes a string or a message of `size` bytes."""
    encoded = bytearray()
    for value in (number << 3 | _SIZED, size):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _varint(data: bytes | mmap, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("a number is invalid or cut off")
