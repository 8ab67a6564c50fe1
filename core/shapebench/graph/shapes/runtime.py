"""Running one node alone on ONNX Runtime. `onnx.reference` is wrong too often to stand in."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from shapebench.graph.nodes import Array, is_native, operands
from shapebench.graph.shapes.schemas import schema
from shapebench.graph.shapes.state import InferenceState

_IR_VERSION = 10  # Enough for every type that a session can return to NumPy.


def run_alone(node: ir.Node, arrays: Sequence[Array], state: InferenceState) -> list[Array] | None:
    """The node's results. None if there is no such kernel, or if the node is at fault."""
    opsets = state.opsets
    proto = ir.serde.serialize_node(node)
    proto.input[:] = [f"in{place}" if value else "" for place, value in enumerate(node.inputs)]
    proto.output[:] = [name and f"out{place}" for place, name in enumerate(proto.output)]
    # Without shapes, ONNX's inference has no say in what a kernel does. But an operator that is
    # defined as a function may need them to be expanded.
    rule = schema(node.op_type, opsets.get(node.domain, 1), node.domain)
    needs_shapes = getattr(rule, "has_context_dependent_function", False)
    graph, feeds = onnx.GraphProto(name="alone", node=[proto]), {}
    for name, value, array in zip(filter(None, proto.input), operands(node), arrays, strict=True):
        if is_native(array.dtype):
            shape = array.shape if needs_shapes else None
            graph.input.append(onnx.helper.make_tensor_value_info(name, value.dtype or 0, shape))
            feeds[name] = np.asarray(array, order="C")
        else:  # A session takes no arrays of ml_dtypes.
            graph.initializer.append(ir.serde.serialize_tensor(ir.Tensor(array, name=name)))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in proto.output if name)
    imports = [onnx.helper.make_opsetid(d, v) for d, v in opsets.items() if d in ("", node.domain)]
    model = onnx.ModelProto(ir_version=_IR_VERSION, graph=graph, opset_import=imports)
    return state.run_node(model.SerializeToString(), feeds)
