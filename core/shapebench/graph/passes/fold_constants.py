"""Replace a node whose outputs are known ahead of time with those constants."""

import onnx_ir as ir

from shapebench.graph.nodes import results
from shapebench.graph.passes.editor import Editor, Replacement


def fold_constants(node: ir.Node, edit: Editor) -> Replacement:
    state = edit.state
    if not all(value in state.arrays for value in results(node)):
        return None
    constants = {value: state.constant(state.arrays[value], value.name) for value in results(node)}
    for value, constant in constants.items():
        state.credit[constant] = state.credit.pop(value, 0)
    return [constants.get(value) for value in node.outputs]
