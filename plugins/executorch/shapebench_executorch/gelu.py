"""XNNPACK has GELU but no Erf, which is how exporters spell it: x * (1 + erf(x / √2)) * 0.5."""

import math

import onnx_ir as ir


def fuse_gelus(graph: ir.Graph) -> None:
    """Replace each such chain, with its two products in any order, by one Gelu."""
    for erf in [node for node in graph if node.op_type == "Erf"]:
        scaled = erf.inputs[0]
        x = _operand(scaled, "Div", math.sqrt(2)) or _operand(scaled, "Mul", math.sqrt(0.5))
        gate = _only_use(erf.outputs[0])
        if x is None or gate is None or _operand(gate, "Add", 1) is None:
            continue
        if (result := _half_product(x, gate)) is None or result.shape != x.shape:
            continue
        gelu = ir.node("Gelu", [x], {"approximate": "none"}, name=erf.name)
        gelu.outputs[0].shape, gelu.outputs[0].type = result.shape, result.type
        graph.insert_before(erf, gelu)
        result.replace_all_uses_with(gelu.outputs[0], replace_graph_outputs=True)
    for node in reversed(graph):
        if not any(value.uses() or value.is_graph_output() for value in node.outputs):
            graph.remove(node, safe=True)


def _half_product(x: ir.Value, gate: ir.Value) -> ir.Value | None:
    """The value that is x * gate * 0.5."""
    first = _only_use(gate)
    other = _factor(first, gate)
    if first is None or other is None:
        return None
    if _operand(other, "Mul", 0.5) is x:
        return first
    second = _only_use(first)
    if other is x and _operand(second, "Mul", 0.5) is first:
        return second
    return second if _is_number(other, 0.5) and _factor(second, first) is x else None


def _only_use(value: ir.Value) -> ir.Value | None:
    readers = value.consumers()
    return readers[0].outputs[0] if len(readers) == 1 else None


def _factor(product: ir.Value | None, known: ir.Value) -> ir.Value | None:
    """What `known` is multiplied by to give `product`."""
    node = product.producer() if product else None
    if node is None or node.op_type != "Mul":
        return None
    return node.inputs[node.inputs[0] is known]


def _operand(result: ir.Value | None, op: str, number: float) -> ir.Value | None:
    """The x for which `result` is op(x, number)."""
    node = result.producer() if result else None
    if node is None or node.op_type != op:
        return None
    left, right = node.inputs
    if _is_number(right, number):
        return left
    return right if op != "Div" and _is_number(left, number) else None


def _is_number(value: ir.Value | None, number: float) -> bool:
    if value is None or value.const_value is None or value.const_value.size != 1:
        return False
    return math.isclose(value.const_value.numpy().item(), number, rel_tol=1e-6)
