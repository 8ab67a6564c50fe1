"""Pieces of a canonical graph, each a model of its own."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import onnx_ir as ir

from shapebench.graph.load import load
from shapebench.graph.nodes import reads, results, stored

Nodes = Sequence[ir.Node]


class Cutter:
    def __init__(self, path: Path) -> None:
        self._model = load(path)
        self._graph = graph = self._model.graph
        self._reads = {n: [v for v in reads(n) if v.graph is graph] for n in graph}
        self._readers: dict[ir.Value, list[ir.Node]] = {}
        for node, values in self._reads.items():
            for value in values:
                self._readers.setdefault(value, []).append(node)
        # Such as the DequantizeLinear of a weight: as an input, that would no longer be a weight.
        self._constant: set[ir.Node] = set()
        for node, values in self._reads.items():
            known = (stored(v) is not None or v.producer() in self._constant for v in values)
            if all(known) and not any(value.is_graph_output() for value in node.outputs):
                self._constant.add(node)
        self.nodes = [node for node in graph if node not in self._constant]
        """In order, without those that only prepare constants: they go with whatever reads them."""

    def cuts(self) -> list[int]:
        """The places in `nodes` where only tensors of known type cross, both ends included."""
        places = {node: place for place, node in enumerate(self.nodes)}
        blocked: set[int] = set()
        for node, place in places.items():
            for value in results(node):
                if not isinstance(value.type, ir.TensorType) or value.shape is None:
                    readers = (places[reader] for reader in self._readers.get(value, ()))
                    blocked.update(range(place + 1, max(readers, default=place) + 1))
        return [place for place in range(len(self.nodes) + 1) if place not in blocked]

    def piece(self, nodes: Nodes) -> ir.Model:
        """Its outputs are just what the rest of the graph needs, which leaves fusions possible."""
        inside = set(nodes)
        outputs = [
            value
            for node in nodes
            for value in results(node)
            if value.is_graph_output() or not inside.issuperset(self._readers.get(value, ()))
        ]
        return self._model_of(inside | self._behind(nodes, self._constant), outputs)

    def giving(self, names: Collection[str]) -> ir.Model:
        """All that it takes to compute these tensors from the graph's inputs."""
        wanted = [value for node in self.nodes for value in results(node) if value.name in names]
        last = [node for value in wanted if (node := value.producer())]
        return self._model_of({*last, *self._behind(last, self._reads)}, wanted)

    def between(self, nodes: Nodes) -> list[ir.Node]:
        """Those on a path from the first to the last."""
        after = {nodes[0]}
        for node in nodes:
            if any(value.producer() in after for value in self._reads[node]):
                after.add(node)
        kept = {nodes[0], nodes[-1], *self._behind([nodes[-1]], after)}
        return [node for node in nodes if node in kept]

    def _behind(self, nodes: Iterable[ir.Node], among: Collection[ir.Node]) -> set[ir.Node]:
        found: set[ir.Node] = set()
        pending = list(nodes)
        while pending:
            for value in self._reads[pending.pop()]:
                if (source := value.producer()) and source in among and source not in found:
                    found.add(source)
                    pending.append(source)
        return found

    def _model_of(self, nodes: Collection[ir.Node], outputs: Sequence[ir.Value]) -> ir.Model:
        ordered = [node for node in self._graph if node in nodes]
        read = dict.fromkeys(
            v for n in ordered for v in self._reads[n] if v.producer() not in nodes
        )
        view = ir.GraphView(
            [value for value in read if stored(value) is None],
            outputs,
            nodes=ordered,
            initializers=[value for value in read if stored(value) is not None],
            opset_imports=self._graph.opset_imports,
            name="piece",
        )
        return ir.Model(view, ir_version=self._model.ir_version)  # type: ignore[arg-type]
