"""The nodes of an ONNX file, read in place.

The onnx package would load every weight inside the timed build, and another environment's ONNX
Runtime (`python=`) may come without it.
"""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Field numbers in onnx.proto.
_MODEL_GRAPH, _GRAPH_NODE, _ATTRIBUTE_GRAPH = 7, 1, 6
_INPUT, _OUTPUT, _NAME, _OP, _ATTRIBUTE = 1, 2, 3, 4, 5


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]


def read_nodes(model: Path) -> list[Node]:
    """In the file's order, with those of branches and loop bodies."""
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        graphs = _fields(data, slice(0, len(data)), _MODEL_GRAPH)
        return [node for graph in graphs for node in _nodes(data, graph)]


def _nodes(data: mmap.mmap, graph: slice) -> Iterator[Node]:
    for node in _fields(data, graph, _GRAPH_NODE):
        for attribute in _fields(data, node, _ATTRIBUTE):
            for inner in _fields(data, attribute, _ATTRIBUTE_GRAPH):
                yield from _nodes(data, inner)
        name, op, inputs, outputs = (
            [data[text].decode(errors="replace") for text in _fields(data, node, number)]
            for number in (_NAME, _OP, _INPUT, _OUTPUT)
        )
        yield Node("".join(name), "".join(op), [*filter(None, inputs)], [*filter(None, outputs)])


def _fields(data: mmap.mmap, message: slice, number: int) -> Iterator[slice]:
    """Where each string or message with this number lies."""
    place = message.start
    while place < message.stop:
        key, place = _varint(data, place)
        kind = key & 7
        if kind in (1, 5):
            place += 8 if kind == 1 else 4
            continue
        value, place = _varint(data, place)
        if kind == 2:
            if key >> 3 == number:
                yield slice(place, place + value)
            place += value


def _varint(data: mmap.mmap, place: int) -> tuple[int, int]:
    value = shift = 0
    while data[place] & 0x80:
        value, shift, place = value | (data[place] & 0x7F) << shift, shift + 7, place + 1
    return value | data[place] << shift, place + 1
