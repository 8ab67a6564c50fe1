"""Remove the nodes that no output depends on."""

import onnx_ir as ir

from shapebench.graph.nodes import bodies, op
from shapebench.graph.passes.editor import discard


def remove_dead_code(graph: ir.Graph) -> int:
    """Return how many went. The graph must be sorted, and its outputs pinned."""
    removed = 0
    for node in reversed(graph):
        if not any(value.is_graph_output() or value.uses() for value in node.outputs):
            discard(node)
            removed += 1
        elif op(node) == "If" and not all(value.uses() for value in node.outputs):
            removed += sum(map(remove_dead_code, _with_used_outputs(node)))
        else:
            removed += sum(map(remove_dead_code, bodies(node)))
    return removed


def _with_used_outputs(node: ir.Node) -> list[ir.Graph]:
    """Narrow an If to the outputs that are used, and return its branches."""
    used = [place for place, value in enumerate(node.outputs) if value.uses()]
    for branch in bodies(node):
        branch.outputs[:] = [branch.outputs[place] for place in used]
    for new, old in enumerate(used):
        if new != old:
            source, target = node.outputs[old], node.outputs[new]
            target.name, target.type = source.name, source.type
            source.replace_all_uses_with(target)
    node.resize_outputs(len(used))
    return bodies(node)
