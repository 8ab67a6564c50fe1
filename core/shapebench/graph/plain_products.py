"""Products in the one form that ONNX Runtime's int4 quantizer takes: a MatMul by a matrix."""

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, op, operand, read, required, stored
from shapebench.graph.passes.remove_dead_code import drop_unused_weights, remove_dead_code


def write_products_plainly(model: ir.Model) -> None:
    """GPT-2 has Gemm, and a head that shares the embeddings has their Transpose."""
    for node in list(model.graph.all_nodes()):
        is_gemm = op(node) == "Gemm" and not attribute(node, "transA", 0)
        is_gemm &= attribute(node, "alpha", 1.0) == attribute(node, "beta", 1.0) == 1.0
        if not (is_gemm or op(node) == "MatMul"):
            continue
        weights, turned = required(node, 1), bool(attribute(node, "transB", 0))
        if (source := weights.producer()) and op(source) == "Transpose":
            weights, turned = (
                required(source),
                turned ^ (list(attribute(source, "perm", [1])) != [0, 1]),
            )
        tensor, graph = stored(weights), node.graph
        if tensor is None or len(tensor.shape) != 2 or graph is None:
            continue
        if turned:
            name = f"{node.outputs[0].name}/weights"
            turn = ir.tensor(np.ascontiguousarray(read(tensor).T), name=name)
            graph.register_initializer(weights := ir.Value(name=name, const_value=turn))
        node.replace_input_with(1, weights)
        if is_gemm:
            _as_matmul(node)
    remove_dead_code(model.graph)
    drop_unused_weights(model)


def _as_matmul(gemm: ir.Node) -> None:
    gemm.attributes.clear()
    gemm.op_type, bias = "MatMul", operand(gemm, 2)
    if bias is not None:
        product = ir.node("MatMul", gemm.inputs[:2], name=f"{gemm.name}/MatMul")
        product.outputs[0].name = f"{gemm.outputs[0].name}/product"
        gemm.prepend(product)
        gemm.op_type = "Add"
        gemm.replace_input_with(0, product.outputs[0])
        gemm.replace_input_with(1, bias)
    gemm.resize_inputs(2)
