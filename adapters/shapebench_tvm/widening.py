"""Remarks on arithmetic that is wider than a model's row would suggest."""

import onnx_ir as ir


def of_halves(graph: ir.Graph) -> list[str]:
    has_any = any(v.dtype is ir.DataType.FLOAT16 for n in graph.all_nodes() for v in n.outputs)
    return ["It computes float16 in float32."] * has_any


def of_quantized(graph: ir.Graph) -> list[str]:
    widened = (node for node in graph.all_nodes() if node.op_type == "DequantizeLinear")
    has_any = any(n.op_type != "QuantizeLinear" for node in widened for n in node.successors())
    return ["It computes in float32 between quantized tensors."] * has_any
