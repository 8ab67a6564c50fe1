"""Convert a graph to another version of the standard operators."""

import numpy as np
import onnx
import onnx_ir as ir

from shapebench.errors import Error, listing
from shapebench.graph import properties
from shapebench.graph.nodes import attribute, op, operand, required
from shapebench.graph.passes.upgrade_legacy import OLDEST
from shapebench.graph.shapes.schemas import schema

_FLATTENING = ("Softmax", "LogSoftmax", "Hardmax")
# The converter has no way down for these, though they mean the same from the given opset on.
_UNCHANGED_SINCE = {"Identity": 1, "Pow": 7, "BatchNormalization": 9, "Split": 13}
_HIDDEN = "shapebench.hidden"


def convert_opset(model: ir.Model, target: int) -> None:
    """The graph must be canonical, since the converter needs shapes and drops functions."""
    source, newest = properties.opset(model), onnx.defs.onnx_opset_version()
    cause = f"cannot convert the model from opset {source} to {target}"
    if not OLDEST <= target <= newest:
        raise Error(cause, f"Choose an opset from {OLDEST} to {newest}.")
    nodes = [node for node in model.graph.all_nodes() if not node.domain]
    if not nodes:  # As in a model of classic ML, which need not import any version.
        model.opset_imports[""] = target
        return
    for node in nodes:
        if schema(node.op_type, source) and not schema(node.op_type, target):
            first = next((v for v in range(target, source + 1) if schema(node.op_type, v)), source)
            raise Error(cause, f"{node.op_type} needs opset {first} or later.")
        if op(node) in _FLATTENING and target < 13 <= source:
            _onto_last_axis(node, cause)
        if op(node) == "Scan" and min(source, target) < 9 <= max(source, target):
            raise Error(cause, "Scan has a batch axis before opset 9, and none since.")
        if _UNCHANGED_SINCE.get(op(node), source) <= target < source:
            _hide(node, target)
    model.opset_imports[_HIDDEN] = 1
    try:
        proto = onnx.version_converter.convert_version(ir.serde.serialize_model(model), target)
    except (RuntimeError, onnx.version_converter.ConvertError, ValueError) as error:
        reason = str(error).rpartition("failed: ")[2].strip()
        raise Error(cause, reason, "Choose another opset, or export the model at it.") from error
    model.graph = ir.serde.deserialize_model(proto).graph
    del model.opset_imports[_HIDDEN]
    for node in model.graph.all_nodes():
        node.domain = node.domain.removeprefix(_HIDDEN)
        rule = schema(op(node), target)
        if rule and (unknown := set(node.attributes) - set(rule.attributes)):
            raise Error(cause, f"{node.op_type} has no {listing(sorted(unknown))} at that opset.")
    for node in list(model.graph.all_nodes()) if source == 10 < target else ():
        if op(node) == "Resize" and attribute(node, "mode", "nearest") == "nearest":
            _round_up_where_it_shrinks(node)
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", target)], True)
    model.ir_version = max(model.ir_version, needed)


def _hide(node: ir.Node, target: int) -> None:
    """The converter leaves the nodes of other domains as they are."""
    if op(node) == "Split" and target < 18:
        shapes = {str(value.shape) for value in node.outputs}
        if operand(node, 1) is None and len(shapes) > 1:
            return  # Earlier, a Split that is given no sizes makes equal parts.
        node.attributes.pop("num_outputs", None)
    if target < 14 and attribute(node, "training_mode") == 0:
        del node.attributes["training_mode"]
    node.domain = _HIDDEN


def _onto_last_axis(node: ir.Node, cause: str) -> None:
    """Before opset 13 these work on all axes from theirs on, which the converter overlooks."""
    data, output = required(node), node.outputs[0]
    if data.shape is None:
        raise Error(cause, f"The rank of the input of {node.op_type} '{node.name}' is unknown.")
    order = list(range(len(data.shape)))
    axis, last = attribute(node, "axis", -1) % len(order), order[-1]
    node.attributes["axis"] = ir.AttrInt64("axis", last)
    if axis == last:
        return
    order[axis], order[last] = last, axis
    before, after = (ir.node("Transpose", [value], {"perm": order}) for value in (data, None))
    before.outputs[0].name = f"{output.name}/turned"
    node.prepend(before)
    node.append(after)
    node.replace_input_with(0, before.outputs[0])
    turned_back = after.outputs[0]
    turned_back.type, turned_back.shape, output.shape = output.type, output.shape, None
    output.replace_all_uses_with(turned_back, replace_graph_outputs=True)
    turned_back.name, output.name = output.name, f"{output.name}/before_turning_back"
    after.replace_input_with(0, output)


def _round_up_where_it_shrinks(node: ir.Node) -> None:
    """As ONNX Runtime does at opset 10. The converter rounds down along every axis."""
    data, roi, scales = required(node), node.inputs[1], required(node, 2)
    known = ir.convenience.get_const_tensor(scales)
    if known is not None and (known.numpy() >= 1).all():
        return
    one = ir.node("Constant", [], {"value": ir.tensor(np.ones(1, np.float32))})
    down, up = (ir.node(kind, [scales, one.outputs[0]]) for kind in ("Min", "Max"))
    upward = {**node.attributes, "nearest_mode": ir.AttrString("nearest_mode", "ceil")}
    shrunk = ir.node("Resize", [data, roi, down.outputs[0]], upward)
    for part, each in {"one": one, "down": down, "up": up, "shrunk": shrunk}.items():
        each.outputs[0].name = f"{node.outputs[0].name}/{part}"
        node.prepend(each)
    node.replace_input_with(0, shrunk.outputs[0])
    node.replace_input_with(2, up.outputs[0])
