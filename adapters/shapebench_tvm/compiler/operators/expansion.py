"""ONNX defines some operators, such as Attention, in terms of simpler ones."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from shapebench_tvm.compiler.operators.op import Op
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.tensor import Tensor


def definition(node: ir.Node, opset: int) -> Any:
    """The operator's schema, if it holds a definition."""
    if node.domain or not onnx.defs.has(node.op_type, opset):
        return None
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    return schema if schema.has_function or schema.has_context_dependent_function else None


def expanded(op: Op) -> ir.Function | None:
    """The node's definition, with its attributes filled in. Each node in it takes the op's name."""
    if (schema := definition(op.node, op.opset)) is None:
        return None
    node = ir.serde.serialize_node(op.node)
    if schema.has_function:
        body = schema.function_body
    else:
        kinds = [_type(x).SerializeToString() for x in op.inputs]
        text = schema.get_context_dependent_function(node.SerializeToString(), kinds)
        if not text:
            return None
        body = onnx.FunctionProto.FromString(text)
    defaults = {name: each.default_value for name, each in schema.attributes.items()}
    given = defaults | {attribute.name: attribute for attribute in node.attribute}
    # Outputs that the node does not ask for are left undefined, which onnx_ir refuses.
    for name in set(body.output).difference(*(inner.output for inner in body.node)):
        body.node.append(onnx.helper.make_node("Identity", body.input[:1], [name]))
    for inner in body.node:
        inner.name = node.name
        for attribute in list(inner.attribute):
            if attribute.ref_attr_name and not given[attribute.ref_attr_name].type:
                inner.attribute.remove(attribute)  # It is optional, and was left out.
            elif attribute.ref_attr_name:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
    return ir.serde.deserialize_function(body)


def _type(x: Tensor | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    shape = [size if sizes.is_fixed(size) else None for size in x.shape]
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype))
    return onnx.helper.make_tensor_type_proto(kind, shape)
