"""Replace an If with the one branch that can run."""

import onnx_ir as ir

from shapebench.findings.graph import FailingBranch
from shapebench.graph.nodes import label, required
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.shapes.control import branch_of, decision


def decide_ifs(node: ir.Node, edit: Editor) -> Replacement:
    condition = decision(node.inputs[0], edit.state)
    return None if condition is None else edit.splice(branch_of(node, condition))


def drop_doomed_branches(node: ir.Node, edit: Editor) -> Replacement:
    """Remove a branch that cannot run at these shapes, as runtimes refuse to load it.

    Inputs that would take it must still fail, and not get the other branch's answer. So each
    result is fetched from a stack of one, by an index that is out of range for those inputs.
    """
    if node not in edit.state.failing_branches:
        return None
    fails_if, reason = edit.state.failing_branches[node]
    edit.warnings.append(FailingBranch(label(node), reason))
    failing = required(node) if fails_if else edit.add("Not", required(node))
    index = edit.add("Reshape", edit.add("Cast", failing, to=int(ir.DataType.INT64)), edit.ints([]))
    guarded = []
    for value, output in zip(edit.splice(branch_of(node, not fails_if)), node.outputs, strict=True):
        if isinstance(output.type, ir.TensorType):
            value = edit.add("Gather", edit.unsqueeze(value, 0), index)
            edit.added[-1].name = f"{node.name}/other_branch_cannot_run_at_these_shapes"
        guarded.append(value)
    return guarded
