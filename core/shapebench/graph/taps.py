"""A copy of a canonical graph that reports which branches ran, and how large tensors grew.

Each subgraph hands its readings up as one more output, and a loop keeps the largest of each.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper

from shapebench.backend import TensorSpec
from shapebench.graph.instrument import FLOAT, Emitter, open_copy, write_copy

READINGS = TensorSpec("shapebench/taps", "float32", (1, None))

Tap = str | tuple[str, str]
"""A tensor reads its largest magnitude, with infinity for a NaN. A branch, which is its node's
first output and its side, reads 1. Either reads 0 if it did not run."""


def write_tapped(model: Path, tensors: Collection[str]) -> tuple[Path, Sequence[Tap]]:
    """Also returns what each place in `READINGS` is of. Every branch is among them."""
    proto, tapper = open_copy(model), _Tapper(tensors, Emitter(READINGS.name))
    taps, row = tapper.tap(proto.graph)
    proto.graph.node.add(op_type="Identity", input=[row], output=[READINGS.name])
    proto.graph.output.append(_row(READINGS.name, len(taps)))
    return write_copy(proto, model, "tapped"), taps


def _row(name: str, length: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, FLOAT, [1, length])


@dataclass(frozen=True)
class _Tapper:
    tensors: Collection[str]
    emit: Emitter

    def tap(self, graph: onnx.GraphProto, own: Tap = "") -> tuple[list[Tap], str]:
        """The taps within a graph, and the row that it now computes for them."""
        emit, taps = self.emit, [own]
        # The nested graphs first, as they use the emitter too.
        nested = [found for node in list(graph.node) if (found := self._within(node, graph))]
        parts = [emit.constant([[1]])]
        for inner, row in nested:
            taps, parts = taps + inner, [*parts, row]
        for name in (name for node in graph.node for name in node.output if name in self.tensors):
            taps, parts = [*taps, name], [*parts, self._peak(name)]
        row = emit("Concat", *parts, axis=1)
        emit.insert(graph, len(graph.node))
        return taps, row

    def _peak(self, name: str) -> str:
        emit = self.emit
        size = emit("Abs", emit("Flatten", emit("Cast", name, to=FLOAT), axis=0))
        size = emit("Where", emit("IsNaN", size), emit.constant(math.inf), size)
        return emit("ReduceMax", emit("Concat", size, emit.constant([[0]]), axis=1))

    def _within(self, node: onnx.NodeProto, graph: onnx.GraphProto) -> tuple[list[Tap], str] | None:
        bodies = {each.name: each.g for each in node.attribute if each.HasField("g")}
        if node.domain or node.op_type not in ("If", "Loop", "Scan"):
            return None
        if node.op_type == "If":
            return self._within_if(node, bodies["then_branch"], bodies["else_branch"])
        return self._within_loop(node, bodies["body"], graph)

    def _within_if(
        self, node: onnx.NodeProto, then: onnx.GraphProto, otherwise: onnx.GraphProto
    ) -> tuple[list[Tap], str]:
        emit, name = self.emit, next(filter(None, node.output))
        first, first_row = self.tap(then, (name, "then"))
        second, second_row = self.tap(otherwise, (name, "else"))
        for body, row, others in ((then, first_row, second), (otherwise, second_row, first)):
            parts = [row, emit.constant([[0] * len(others)])]
            both = emit("Concat", *(parts if body is then else parts[::-1]), axis=1)
            emit.insert(body, len(body.node))
            body.output.append(_row(both, len(first) + len(second)))
        node.output.append(result := emit.name())
        return first + second, result

    def _within_loop(
        self, node: onnx.NodeProto, body: onnx.GraphProto, graph: onnx.GraphProto
    ) -> tuple[list[Tap], str]:
        """The readings become the first of the values that it carries."""
        emit, is_loop = self.emit, node.op_type == "Loop"
        taps, row = self.tap(body, (next(filter(None, node.output)), "body"))
        body.input.insert(2 * is_loop, _row(so_far := emit.name(), len(taps)))
        body.output.insert(1 * is_loop, _row(emit("Max", so_far, row), len(taps)))
        emit.insert(body, len(body.node))
        node.input.insert(2 * is_loop, emit.constant([[0] * len(taps)]))
        emit.insert(graph, 0)
        node.output.insert(0, result := emit.name())
        return taps, result
