"""Bring a graph from before opset 7 up to it. Runtimes begin there, and ONNX's converter fails."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.errors import Error
from shapebench.graph.nodes import attribute, label, op, required
from shapebench.graph.shapes.infer import infer
from shapebench.graph.shapes.state import InferenceState

OLDEST = 7
_DROPPED = ("consumed_inputs", "broadcast", "is_test", "output_sequence")


def upgrade_legacy(model: ir.Model, state: InferenceState) -> int:
    """Return how many nodes changed. `state` has the inputs' shapes, and the model's opsets."""
    if (source := model.opset_imports.get("", OLDEST)) >= OLDEST:
        return 0
    model.opset_imports[""], changed = OLDEST, 0

    def visit(graph: ir.Graph) -> None:
        nonlocal changed
        for node in list(graph):
            before = list(node.inputs), dict(node.attributes)
            for added in _upgrade(node, source, state) if not node.domain else ():
                infer(added, state)
            changed += before != (list(node.inputs), dict(node.attributes))
            infer(node, state, visit)

    visit(model.graph)
    return changed


def _upgrade(node: ir.Node, source: int, state: InferenceState) -> list[ir.Node]:
    """Also returns the nodes that it put before this one."""
    name, added, attributes = op(node), [], node.attributes
    if name == "PRelu" and len(state.shape(required(node, 1)) or ()) == 1:
        added = _align(node, 1, state)  # It had one slope for each channel.
    elif attribute(node, "broadcast") and "axis" in attributes:
        added = _align(node, attribute(node, "axis"), state)
    if "broadcast" in attributes or name in ("Add", "Sub", "Mul", "Div", "Pow"):
        attributes.pop("axis", None)
    if name == "Reshape" and "shape" in attributes:
        target = ir.tensor(np.array(attributes.pop("shape").value, np.int64))
        added = [_before(node, "Constant", [], value=target)]
        node.resize_inputs(2)
        node.replace_input_with(1, added[0].outputs[0])
    if (name == "Tile" and source < 6) or (name == "Split" and len(node.inputs) > 1):
        raise Error(f"cannot upgrade {label(node)} from opset {source}", "Export the model again.")
    for key in _DROPPED:
        attributes.pop(key, None)
    for key, value in _NEW_ATTRIBUTES[name](node).items() if name in _NEW_ATTRIBUTES else ():
        attributes[key] = ir.convenience.convert_attribute(key, value)
    return added


def _align(node: ir.Node, axis: int, state: InferenceState) -> list[ir.Node]:
    """The second operand was laid along the first from `axis` on, and now ends where that ends."""
    first, second = (state.shape(required(node, place)) for place in (0, 1))
    if first is None or second is None:
        cause = f"cannot upgrade {label(node)} to opset {OLDEST}: the rank of an input is unknown"
        raise Error(cause, "Give the inputs' shapes with --shape.")
    if not (axes := list(range(len(second), len(first) - axis % max(1, len(first))))):
        return []
    wider = _before(node, "Unsqueeze", [required(node, 1)], axes=axes)
    node.replace_input_with(1, wider.outputs[0])
    return [wider]


def _before(node: ir.Node, op_type: str, inputs: list[ir.Value], **attributes: Any) -> ir.Node:
    made = ir.node(op_type, inputs, attributes)
    made.outputs[0].name = f"{node.outputs[0].name}/{op_type}"
    node.prepend(made)
    return made


def _cast(node: ir.Node) -> dict[str, Any]:
    to = attribute(node, "to")
    return {"to": int(ir.DataType[to.upper()])} if isinstance(to, str) else {}


def _pad(node: ir.Node) -> dict[str, Any]:
    return {"pads": old.value} if (old := node.attributes.pop("paddings", None)) else {}


def _upsample(node: ir.Node) -> dict[str, Any]:
    if "scales" in node.attributes:
        return {}
    scales = [node.attributes.pop(f"{side}_scale").value for side in ("height", "width")]
    mode = attribute(node, "mode", "nearest").removeprefix("bi")
    return {"scales": [1.0, 1.0, *scales], "mode": mode}


_NEW_ATTRIBUTES: dict[str, Callable[[ir.Node], dict[str, Any]]] = {
    "Cast": _cast,
    "Concat": lambda node: {} if "axis" in node.attributes else {"axis": 1},
    "Pad": _pad,
    "Upsample": _upsample,
}
