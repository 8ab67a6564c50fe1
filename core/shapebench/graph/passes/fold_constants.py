"""Replace a node whose outputs are known ahead of time with those constants."""

import onnx_ir as ir

from shapebench.graph.nodes import results
from shapebench.graph.passes.editor import Editor, Replacement


def fold_constants(node: ir.Node, edit: Editor) -> Replacement:
    arrays = edit.facts.arrays
    if not all(value in arrays for value in results(node)):
        return None
    return [
        edit.facts.constant(arrays[value], value.name) if value in arrays else None
        for value in node.outputs
    ]
