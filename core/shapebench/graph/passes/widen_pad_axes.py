"""Give a Pad's constant axes as int64.

The operator takes int32 too, but ONNX's inference does not, so runtimes would refuse the model once
such axes are folded into a constant.
"""

import onnx_ir as ir

from shapebench.graph.nodes import operand
from shapebench.graph.passes.editor import Editor, Replacement


def widen_pad_axes(node: ir.Node, edit: Editor) -> Replacement:
    given, axes = operand(node, 3), edit.state.ints(node, 3)
    if given is None or axes is None or given.dtype == ir.DataType.INT64:
        return None
    return edit.add_like(node, *node.inputs[:3], edit.ints(axes))
