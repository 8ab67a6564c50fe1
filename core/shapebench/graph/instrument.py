"""Copies of a saved graph with nodes added, which show or disturb what goes on inside it."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from shapebench.graph import protos
from shapebench.graph.load import outline

FLOAT = onnx.TensorProto.FLOAT
WHERE_OPSET = 9
_WEIGHT_BYTES = 2**16  # A smaller tensor may be a list of sizes, which must be in the file.


def open_copy(model: Path) -> onnx.ModelProto:
    """It takes its weights from the model's file, and so must be written beside it."""
    proto = outline(model, model.name)
    for tensor in protos.external_tensors(proto):
        lazy = ir.serde.deserialize_tensor(tensor, model.parent)
        if lazy.nbytes < _WEIGHT_BYTES:
            protos.embed(tensor, lazy)
    return proto


def write_copy(proto: onnx.ModelProto, model: Path, kind: str) -> Path:
    path = model.with_name(f"{kind}.{model.name}")
    path.write_bytes(proto.SerializeToString())
    return path


class Emitter:
    """Collects new nodes. It gives their results names that no graph of the model has."""

    def __init__(self, prefix: str) -> None:
        self._names = (f"{prefix}/{number}" for number in itertools.count())
        self._nodes: list[onnx.NodeProto] = []

    def __call__(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(op_type, inputs, [result := self.name()], **attributes))
        return result

    def name(self) -> str:
        return next(self._names)

    def constant(self, values: float | Sequence[Sequence[float]]) -> str:
        return self("Constant", value=numpy_helper.from_array(np.array(values, np.float32)))

    def insert(self, graph: onnx.GraphProto, place: int) -> int:
        """Move the nodes so far into the graph. Returns the place after them."""
        nodes, self._nodes = self._nodes, []
        for offset, node in enumerate(nodes):
            graph.node.insert(place + offset, node)
        return place + len(nodes)
