"""Give an STFT's signal its last axis, of one real component.

ONNX Runtime's kernel does without, as PyTorch exports it. ONNX's inference does not, so runtimes
would refuse the model once the signal's rank is declared.
"""

import onnx_ir as ir

from shapebench.graph.nodes import required
from shapebench.graph.passes.editor import Editor, Replacement


def widen_signals(node: ir.Node, edit: Editor) -> Replacement:
    if len(edit.state.shape(signal := required(node)) or ()) != 2:
        return None
    return edit.add_like(node, edit.unsqueeze(signal, 2), *node.inputs[1:])
