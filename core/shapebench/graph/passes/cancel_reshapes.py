"""Remove a Reshape and the one that undoes it, if only elementwise operators lie between them.

Exporters flatten a tensor for each linear layer, and restore it for the activation in between.
"""

import onnx_ir as ir

from shapebench.graph.nodes import op, operands, required
from shapebench.graph.operators import ELEMENTWISE, RESHAPING
from shapebench.graph.passes.editor import Editor, Replacement

OPERATORS = RESHAPING
_MOST_NODES = 32


def cancel_reshapes(node: ir.Node, edit: Editor) -> Replacement:
    shape, data = edit.state.shape, required(node)
    inner, outer = shape(data), shape(node.outputs[0])
    if not inner or outer is None or data in edit.state.symbolic:
        return None
    between: dict[ir.Value, ir.Node] = {}
    twins: dict[ir.Value, ir.Value] = {}  # The same numbers, in the outer shape.
    pending = [data]
    while pending:
        value = pending.pop()
        if value in between or shape(value) == ():
            continue
        source = value.producer()
        if source is None or source.graph is not node.graph or shape(value) != inner:
            return None
        if op(source) in RESHAPING and shape(required(source)) == outer:
            twins[value] = required(source)
        elif op(source) in ELEMENTWISE and len(between) < _MOST_NODES:
            between[value] = source
            pending += operands(source)
        else:
            return None
    ours = {node, *between.values()}
    if not twins or any(user not in ours for value in between for user in value.consumers()):
        return None

    def twin(value: ir.Value) -> ir.Value:
        if value in between and value not in twins:
            inputs = [each and twin(each) for each in between[value].inputs]
            twins[value] = edit.add_like(between[value], *inputs)
        return twins.get(value, value)

    return twin(data)
