"""Which inputs a failed run points at."""

import re
from collections.abc import Sequence

import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.nodes import reads
from shapebench.inputs import roles

_NODE = re.compile(r"(?:^|(?<=: ))(\w+)(?: '(.*?)')?:")


def failing_nodes(model: ir.Model, reason: str) -> Sequence[ir.Node]:
    """The innermost that the message names. One without a name may be any of its kind."""
    for op_type, name in reversed(_NODE.findall(reason)):
        alike = [node for node in model.graph.all_nodes() if node.op_type == op_type]
        if nodes := [node for node in alike if node.name == name] or alike:
            return nodes
    return []


def blamed_inputs(model: ir.Model, reason: str, feeds: Arrays) -> list[str]:
    """Those whose values go into the failing node. If there are settings among them, only those."""
    operands = [value for node in failing_nodes(model, reason) for value in reads(node)]
    names = [name for name in Dataflow(model).inputs_behind(*operands) if name in feeds]
    picky = [n for n in names if feeds[n].dtype.kind != "f" or roles.may_be_picky(feeds[n].shape)]
    return [name for name in picky if not roles.is_mask(name)] or names
