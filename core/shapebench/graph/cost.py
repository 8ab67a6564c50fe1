"""What a graph costs: its operators, its weights and its arithmetic."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import onnx_ir as ir

from shapebench.graph.nodes import attribute, bodies, graphs_of, op, operand, static_shape
from shapebench.graph.operators import COPYING, ELEMENTWISE, REDUCING
from shapebench.graph.properties import all_nodes

# Each element of the largest of their tensors counts as one operation.
_ONE_PASS = (
    ELEMENTWISE | REDUCING | {"Softmax", "LogSoftmax", "CumSum", "ArgMax", "ArgMin", "Resize"}
)
_ONE_PASS_ENDINGS = ("Normalization", "Pool", "uantizeLinear", "Gelu")
_MATRIX_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul", "com.microsoft.MatMulNBits")


@dataclass(frozen=True)
class Flops:
    total: int
    """A multiply-add is two. Of an If, the dearer branch counts."""
    uncounted: tuple[str, ...]
    """Operators that the total leaves out, for want of a rule or of a size."""


def count_operators(model: ir.Model) -> dict[str, int]:
    counts = Counter(op(node) for node in all_nodes(model) if op(node) != "Constant")
    return dict(counts.most_common())


def weight_bytes(model: ir.Model) -> int:
    held = [value for graph in graphs_of(model.graph) for value in graph.initializers.values()]
    tensors = [value.const_value for value in held]
    tensors += [attribute(node, "value") for node in all_nodes(model) if op(node) == "Constant"]
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def count_flops(graph: Iterable[ir.Node]) -> Flops:
    """The graph must be canonical."""
    total, uncounted = 0, set[str]()
    for node in graph:
        if op(node) == "If":
            branches = [count_flops(body) for body in bodies(node)]
            total += max(branch.total for branch in branches)
            uncounted.update(*(branch.uncounted for branch in branches))
        elif (flops := _flops(node)) is None:
            uncounted.add(op(node))
        else:
            total += flops
    return Flops(total, tuple(sorted(uncounted)))


def _flops(node: ir.Node) -> int | None:
    name = op(node)
    if name in COPYING:
        return 0
    first, output = static_shape(operand(node, 0)), static_shape(node.outputs[0])
    weights = static_shape(operand(node, 3 if name == "QLinearConv" else 1))
    if first is None:
        return None
    if name in ("LSTM", "GRU", "RNN"):
        recurrent = static_shape(operand(node, 2))
        if weights is None or recurrent is None:
            return None
        return 2 * math.prod(first[:2]) * (math.prod(weights) + math.prod(recurrent))
    if output is None:
        return None
    if name in _MATRIX_PRODUCTS or name == "Gemm":
        return 2 * math.prod(output) * first[0 if attribute(node, "transA") else -1]
    if name in ("Conv", "ConvInteger", "QLinearConv", "ConvTranspose") and weights is not None:
        return 2 * math.prod(first if name == "ConvTranspose" else output) * math.prod(weights[1:])
    if name in _ONE_PASS or name.endswith(_ONE_PASS_ENDINGS):
        return max(math.prod(first), math.prod(output))
    return None


def weights_read(model: ir.Model) -> int:
    """The bytes of all weights, but for tables of which only rows are looked up."""

    def is_read(value: ir.Value) -> bool:
        users = (user for user in value.consumers() if "Gather" not in user.op_type)
        return any(op(user) not in COPYING or is_read(user.outputs[0]) for user in users)

    weights = (value for graph in model.graphs() for value in graph.initializers.values())
    tensors = (value.const_value for value in weights if is_read(value))
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)
