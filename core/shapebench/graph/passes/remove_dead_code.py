"""Remove the nodes that no output depends on."""

import onnx_ir as ir

from shapebench.graph.nodes import bodies, op
from shapebench.graph.passes.editor import discard


def remove_dead_code(graph: ir.Graph) -> int:
    """Return how many went. The graph must be sorted."""
    removed = 0
    for node in reversed(graph):
        if not any(value.is_graph_output() or value.uses() for value in node.outputs):
            discard(node)
            removed += 1
            continue
        if op(node) in ("If", "Loop"):
            _drop_unused_outputs(node)
        removed += sum(map(remove_dead_code, bodies(node)))
    return removed


def drop_unused_weights(model: ir.Model) -> None:
    for graph in model.graphs():
        for name, value in list(graph.initializers.items()):
            if not (value.uses() or value.is_graph_input() or value.is_graph_output()):
                del graph.initializers[name]


def _drop_unused_outputs(node: ir.Node) -> None:
    """A Loop keeps those that it carries, and its body's first output, which is the condition."""
    lead, carried = (1, len(node.inputs) - 2) if op(node) == "Loop" else (0, 0)
    used = [place for place, value in enumerate(node.outputs) if value.uses() or place < carried]
    if len(used) == len(node.outputs) or any(value.is_graph_output() for value in node.outputs):
        return
    for body in bodies(node):
        body.outputs[:] = [*body.outputs[:lead], *(body.outputs[lead + place] for place in used)]
    for new, old in enumerate(used):
        if new != old:
            source, target = node.outputs[old], node.outputs[new]
            target.name, target.type = source.name, source.type
            source.replace_all_uses_with(target)
    node.resize_outputs(len(used))
