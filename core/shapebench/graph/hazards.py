"""The nodes that make NaN of ordinary numbers, such as the logarithm of a negative one."""

import onnx_ir as ir

from shapebench.graph.dataflow import Dataflow
from shapebench.graph.nodes import op, operands, read, required
from shapebench.graph.operators import COPYING
from shapebench.graph.properties import all_nodes

_NEED_POSITIVE = ("Log", "Sqrt", "Pow", "ReduceLogSum")
_NEED_AN_INTERVAL = ("Acos", "Asin", "Acosh", "Atanh")
_NEVER_NEGATIVE = (
    *("Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Softplus", "Sqrt"),
    *("ReduceL1", "ReduceL2", "ReduceSumSquare", "Shape", "Size"),
)
_KEEP_THE_SIGN = COPYING - {"Concat", "Pad"} | {"ReduceMean", "ReduceSum", "ReduceMax", "Pow"}
_SUMS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL1", "ReduceL2", "ReduceSumSquare")
_DEPTH = 8


def nan_sources(model: ir.Model) -> list[ir.Node]:
    """Those that a glance cannot clear. The square root in a spelt-out norm is not among them."""
    return [
        node
        for node in all_nodes(model)
        if op(node) in _NEED_AN_INTERVAL
        or (op(node) in _NEED_POSITIVE and not (_is_power(node, 1) or _positive(required(node))))
        or (op(node) == "Div" and _may_be_zero(required(node, 1)))
    ]


def behind_nan(flow: Dataflow) -> frozenset[str]:
    """The outputs that such a node has a part in."""
    is_source = set(nan_sources(flow.model)).__contains__
    return frozenset(name for name, value in flow.outputs.items() if flow.follows(value, is_source))


def _is_power(node: ir.Node, step: int) -> bool:
    """Whether it raises to a constant multiple of `step`."""
    exponent = ir.convenience.get_const_tensor(required(node, 1)) if op(node) == "Pow" else None
    return exponent is not None and not (read(exponent) % step).any()


def _positive(value: ir.Value, depth: int = _DEPTH) -> bool:
    """Or zero."""
    if (tensor := ir.convenience.get_const_tensor(value)) is not None:
        return bool((read(tensor) >= 0).all())
    if (node := value.producer()) is None or not depth:
        return False
    kind, parts = op(node), operands(node)
    if kind in _NEVER_NEGATIVE or _is_power(node, 2) or (kind == "Mul" and parts[0] is parts[1]):
        return True
    if kind == "Max":
        return any(_positive(part, depth - 1) for part in parts)
    if kind in ("Add", "Mul", "Div", "Sum", "Concat"):
        return all(_positive(part, depth - 1) for part in parts)
    return kind in _KEEP_THE_SIGN and _positive(parts[0], depth - 1)


def _may_be_zero(value: ir.Value, depth: int = _DEPTH) -> bool:
    """A sum or a norm of what can all be zero, with no epsilon: the 0/0 of a normalization."""
    if (node := value.producer()) is None or not depth:
        return False
    if op(node) == "Relu" or op(node) in _SUMS:
        return op(required(node).producer()) not in ("Exp", "Sigmoid", "Softmax", "Softplus")
    passes_on = op(node) in _KEEP_THE_SIGN | {"Sqrt"}
    return passes_on and _may_be_zero(required(node), depth - 1)
