"""Writing a graph one node at a time."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper


def port(name: str, dtype: DTypeLike, *shape: int | str) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


class Builder:
    """Values are names. Constants go in the main graph, where subgraphs can see them."""

    def __init__(self) -> None:
        # Unlike NumPy's newer generators, this one promises the same numbers in every release.
        self._random = np.random.RandomState(0)
        self._serial = count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str, to_name: str = "", **attributes: Any) -> str:
        name = f"{kind}_{next(self._serial)}"
        output = to_name or f"{name}_out"
        self._nodes.append(helper.make_node(kind, inputs, [output], name, **attributes))
        return output

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{next(self._serial)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def ints(self, value: ArrayLike) -> str:
        return self.constant(value, np.int64)

    def random(self, *shape: int, mean: float = 0.0, deviation: float = 0.1) -> str:
        reach = deviation * math.sqrt(3)
        return self.constant(self._random.uniform(mean - reach, mean + reach, shape))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        weights = self.random(inputs, outputs, deviation=1 / math.sqrt(inputs))
        return self.op("Add", self.op("MatMul", x, weights), self.random(outputs))

    def size(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def subgraph(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.GraphProto:
        """Take the nodes written since the last subgraph. Write subgraphs before the main one."""
        nodes, self._nodes = self._nodes, []
        return helper.make_graph(nodes, name, inputs, outputs)

    def model(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        graph = self.subgraph(name, inputs, outputs)
        graph.initializer.extend(self._constants)
        # onnx's own defaults are newer than what runtimes accept.
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets)
