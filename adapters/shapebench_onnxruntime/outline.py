"""What this adapter reads of an ONNX file, in place.

The onnx package would load every weight, and another environment's ONNX Runtime (`python=`) may
come without it.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shapebench.helpers import Field, field_header, read_fields

# Field numbers in onnx.proto.
_IR_VERSION, _MODEL_GRAPH, _GRAPH_NODE, _INITIALIZER = 1, 7, 1, 5
_INPUT, _OUTPUT, _NAME, _OP, _ATTRIBUTE, _DOMAIN = 1, 2, 3, 4, 5, 7
_ATTRIBUTE_TENSOR, _ATTRIBUTE_GRAPH, _TENSOR_NAME, _EXTERNAL_DATA = 5, 6, 8, 13
_IR_VERSION_4 = b"\x08\x04"
_LARGE_NODE = 1024


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]


def read_nodes(model: Path) -> list[Node]:
    """In the file's order, with those of branches and loop bodies."""
    with _mapped(model) as data:
        graphs = _follow(data, None, _MODEL_GRAPH)
        return [node for graph in graphs for node in _nodes(data, graph)]


def uses_domain(model: Path, domain: bytes) -> bool:
    """Whether a node, at any depth, has this domain. Loads are timed, so this only searches."""
    with _mapped(model) as data:
        return data.find(field_header(_DOMAIN, len(domain)) + domain) >= 0


def copy_nodes(model: Path, out: Path) -> None:
    """Keep what `read_nodes` needs, without the weights. A build is timed, so this only copies."""
    with _mapped(model) as data:
        graphs = _follow(data, None, _MODEL_GRAPH)
        nodes = b"".join(node for graph in graphs for node in _without_weights(data, graph))
    out.write_bytes(field_header(_MODEL_GRAPH, len(nodes)) + nodes)


def with_feedable_defaults(model: Path) -> Path | bytes:
    """The model, such that an input with a default can be fed: before IR version 4 it cannot."""
    with suppress(ValueError), _mapped(model) as data:  # ONNX Runtime explains a damaged file.
        versions = [field.varint for field in _follow(data, None, _IR_VERSION)]
        graphs = _follow(data, None, _MODEL_GRAPH)
        # Bytes have no folder in which to find external weights.
        if versions[-1:] == [3] and not any(_has_external(data, graph) for graph in graphs):
            return data[:] + _IR_VERSION_4  # Of a repeated field the last counts.
    return model


def has_external_weights(model: Path) -> bool:
    with _mapped(model) as data:
        return any(_has_external(data, graph) for graph in _follow(data, None, _MODEL_GRAPH))


def repeats_initializers(model: Path) -> bool:
    """Whether a branch or a loop's body has two initializers of one name."""
    with _mapped(model) as data:
        return any(_repeats(data, graph) for graph in _follow(data, None, _MODEL_GRAPH))


def _repeats(data: mmap.mmap, graph: Field) -> bool:
    for body in _follow(data, graph, _GRAPH_NODE, _ATTRIBUTE, _ATTRIBUTE_GRAPH):
        names = [data[f.body : f.end] for f in _follow(data, body, _INITIALIZER, _TENSOR_NAME)]
        if len(set(names)) < len(names) or _repeats(data, body):
            return True
    return False


def _nodes(data: mmap.mmap, graph: Field) -> Iterator[Node]:
    for node in _follow(data, graph, _GRAPH_NODE):
        for body in _follow(data, node, _ATTRIBUTE, _ATTRIBUTE_GRAPH):
            yield from _nodes(data, body)
        name, op, inputs, outputs = (
            [data[f.body : f.end].decode(errors="replace") for f in _follow(data, node, number)]
            for number in (_NAME, _OP, _INPUT, _OUTPUT)
        )
        yield Node("".join(name), "".join(op), [*filter(None, inputs)], [*filter(None, outputs)])


def _without_weights(data: mmap.mmap, graph: Field) -> Iterator[bytes]:
    for node in _follow(data, graph, _GRAPH_NODE):
        if node.end - node.body < _LARGE_NODE:
            yield data[node.start : node.end]
            continue
        for body in _follow(data, node, _ATTRIBUTE, _ATTRIBUTE_GRAPH):
            yield from _without_weights(data, body)
        kept = b"".join(data[f.start : f.end] for f in read_fields(data, node) if f.number <= _OP)
        yield field_header(_GRAPH_NODE, len(kept)) + kept


def _has_external(data: mmap.mmap, graph: Field) -> bool:
    holders = [(_INITIALIZER,), (_GRAPH_NODE, _ATTRIBUTE, _ATTRIBUTE_TENSOR)]
    if any(any(_follow(data, graph, *path, _EXTERNAL_DATA)) for path in holders):
        return True
    bodies = _follow(data, graph, _GRAPH_NODE, _ATTRIBUTE, _ATTRIBUTE_GRAPH)
    return any(_has_external(data, body) for body in bodies)


def _follow(data: mmap.mmap, message: Field | None, number: int, *rest: int) -> Iterator[Field]:
    """The fields at the end of a path of field numbers."""
    for field in read_fields(data, message):
        if field.number == number:
            yield from _follow(data, field, *rest) if rest else [field]


@contextmanager
def _mapped(model: Path) -> Iterator[mmap.mmap]:
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
