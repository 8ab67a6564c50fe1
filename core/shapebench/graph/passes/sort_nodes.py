"""Put each node after those that it reads from, and check that those exist."""

import onnx_ir as ir

from shapebench.errors import Error
from shapebench.graph.nodes import bodies, label, operands


def sort_nodes(graph: ir.Graph) -> int:
    """Return how many nodes came too early. A sorted graph keeps its order."""
    early = _count_early(graph, set(), {})
    if early:
        try:
            graph.sort()
        except ValueError:
            raise Error("the model's nodes form a cycle", "Export it again.") from None
    return early


def _count_early(graph: ir.Graph, made: set[ir.Node], outer: dict[str | None, ir.Value]) -> int:
    early = 0
    scope = outer
    if any(map(bodies, graph)):
        own = (*graph.inputs, *graph.initializers.values(), *(v for n in graph for v in n.outputs))
        scope = outer | {value.name: value for value in own}
    for node in graph:
        for place, value in enumerate(node.inputs):
            if (
                value is None
                or value.producer()
                or value.is_graph_input()
                or value.is_initializer()
            ):
                continue
            # onnx-ir does not connect a subgraph's output that names a value from outside.
            if value.name not in outer:
                cause = f"{label(node)} reads '{value.name}', which nothing in the model defines"
                raise Error(cause, "Export the model again.")
            node.replace_input_with(place, outer[value.name])
        sources = (value.producer() for value in operands(node))
        early += any(source is not None and source not in made for source in sources)
        early += sum(_count_early(body, made, scope) for body in bodies(node))
        made.add(node)
    return early
