"""Turn a pool's `ceil_mode` off where it changes no size.

Tools disagree on whether a last window that starts in the padding counts. Without the flag, they
all find the size that a real run has.
"""

import onnx_ir as ir

from shapebench.graph.nodes import attribute
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.shapes import windows

OPERATORS = ("MaxPool", "AveragePool", "LpPool")


def settle_pools(node: ir.Node, edit: Editor) -> Replacement:
    given, dims = edit.state.shape(node.inputs[0]), edit.state.shape(node.outputs[0])
    if not attribute(node, "ceil_mode") or given is None or dims is None or len(node.outputs) > 1:
        return None
    if windows.slide(node, given, attribute(node, "kernel_shape"), edit.state) != dims[2:]:
        return None
    return edit.add_like(node, *node.inputs, ceil_mode=None)
