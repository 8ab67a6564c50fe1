"""What a rewrite works with."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.findings.finding import Finding
from shapebench.graph.nodes import bodies
from shapebench.graph.shapes.state import InferenceState

Replacement = ir.Value | Sequence[ir.Value | None] | None
Rewrite = Callable[[ir.Node, "Editor"], Replacement]
"""Returns what stands in for the node's outputs, or None, having added nothing, to leave it."""


class Editor:
    """Collects the nodes that take a node's place. The sweep visits them next."""

    def __init__(self, main: ir.Graph, state: InferenceState) -> None:
        self.main, self.state = main, state
        self.added: list[ir.Node] = []
        self.warnings: list[Finding] = []

    def add(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return self.add_many(op_type, 1, *inputs, **attributes)[0]

    def add_many(
        self, op_type: str, outputs: int, *inputs: ir.Value | None, **attributes: Any
    ) -> Sequence[ir.Value]:
        self.added.append(ir.node(op_type, inputs, attributes, num_outputs=outputs))
        return self.added[-1].outputs

    def add_like(self, node: ir.Node, *inputs: ir.Value | None, **changes: Any) -> ir.Value:
        """A node with another's operator, name and attributes. None removes an attribute."""
        value = self.add(node.op_type, *inputs, **{**node.attributes, **changes})
        self.added[-1].name = node.name
        return value

    def ints(self, numbers: int | Sequence[int]) -> ir.Value:
        return self.state.constant(np.array(numbers, np.int64))

    def with_ints(
        self, op_type: str, data: ir.Value, outputs: int = 1, /, **attributes: Any
    ) -> Sequence[ir.Value]:
        """Add an operator whose first attribute here became an input in opset 13."""
        inputs = [data]
        if self.state.opset >= 13:
            inputs.append(self.ints(attributes.pop(next(iter(attributes)))))
        return self.add_many(op_type, outputs, *inputs, **attributes)

    def unsqueeze(self, data: ir.Value, axis: int) -> ir.Value:
        return self.with_ints("Unsqueeze", data, axes=[axis])[0]

    def stack(self, rows: Sequence[ir.Value], axis: int) -> ir.Value:
        return self.add("Concat", *(self.unsqueeze(row, axis) for row in rows), axis=axis)

    def splice(self, body: ir.Graph, inputs: Sequence[ir.Value] = ()) -> list[ir.Value]:
        """Add a copy of a subgraph, and return its outputs."""
        copy = body.clone(allow_outer_scope_values=True)
        outputs, nodes = list(copy.outputs), list(copy)
        copy.outputs.clear()
        for formal, actual in zip(copy.inputs, inputs, strict=True):
            formal.replace_all_uses_with(actual)
        copy.remove(nodes)
        self.added += nodes
        return outputs


def discard(node: ir.Node) -> None:
    """Remove a node, so that neither it nor its subgraphs count as users of anything."""
    assert node.graph is not None
    node.graph.remove(node)
    _detach(node)


def _detach(node: ir.Node) -> None:
    node.resize_inputs(0)
    for body in bodies(node):
        for inner in body:
            _detach(inner)


def sole_source(value: ir.Value) -> ir.Node | None:
    """The node that makes a value for one user alone, in that user's own graph."""
    node, uses = value.producer(), value.uses()
    only = node is not None and len(uses) == 1 and next(iter(uses)).node.graph is node.graph
    return node if only else None
