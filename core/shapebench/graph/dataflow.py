"""What a tensor of a canonical graph is computed from, through branches and loops too."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import onnx_ir as ir

from shapebench.graph.nodes import attribute, bodies, label, op, operands, required
from shapebench.graph.properties import BLOCKERS

_SIDES = {"If": ("then", "else"), "Loop": ("body",)}


@dataclass(frozen=True)
class Branch:
    node: ir.Node
    side: str
    """`then` or `else`. Or `body`, of a Loop, which may make no trip."""

    @property
    def body(self) -> ir.Graph:
        graph: ir.Graph = attribute(self.node, self.side + "_branch" * (self.side != "body"))
        return graph

    @property
    def conditions(self) -> list[ir.Value]:
        return [value for value in self.node.inputs[:2] if value is not None]

    def __str__(self) -> str:
        return f"the {self.side}{' branch' * (self.side != 'body')} of {label(self.node)}"


class Dataflow:
    def __init__(self, model: ir.Model) -> None:
        self.model, self.nodes = model, list(model.graph.all_nodes())
        self.owners = {body: node for node in self.nodes for body in bodies(node)}
        self.outputs = {value.name or "": value for value in model.graph.outputs}
        self.branches = [
            Branch(node, side) for node in self.nodes for side in _SIDES.get(op(node), ())
        ]

    def upstream(self, values: Iterable[ir.Value]) -> list[ir.Value]:
        """These, and all whose values they follow, the nearest first."""
        found = list(seen := dict.fromkeys(values))
        for value in found:
            fresh = dict.fromkeys(each for each in self._sources(value) if each not in seen)
            seen |= fresh
            found += fresh
        return found

    def inputs_behind(self, *values: ir.Value) -> list[str]:
        inputs = set(self.model.graph.inputs)
        return [value.name or "" for value in self.upstream(values) if value in inputs]

    def follows(self, value: ir.Value, kind: Callable[[ir.Node], bool]) -> bool:
        """Whether a node of that kind has a part in it."""
        return any(map(kind, filter(None, (each.producer() for each in self.upstream([value])))))

    def outermost(self, branches: Collection[Branch]) -> list[Branch]:
        """Those that lie within none of the others."""
        graphs = {branch.body for branch in branches}
        return [each for each in branches if graphs.isdisjoint(self._around(each.node))]

    def _around(self, node: ir.Node) -> Iterator[ir.Graph]:
        while (graph := node.graph) in self.owners:
            yield graph
            node = self.owners[graph]

    def _sources(self, value: ir.Value) -> list[ir.Value]:
        node = value.producer()
        if node is None and value.is_graph_input() and value.graph in self.owners:
            node = self.owners[value.graph]
        if node is None:
            return []
        if op(node) == "If":
            return [required(node), *(body.outputs[value.index() or 0] for body in bodies(node))]
        if op(node) in ("Shape", "Size") and BLOCKERS not in self.model.metadata_props:
            return []
        return [*operands(node), *(output for body in bodies(node) for output in body.outputs)]
