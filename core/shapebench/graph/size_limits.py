"""How large a model will be once its functions are inlined, found before any work is done."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx

from shapebench.errors import Error


class Extent(NamedTuple):
    nodes: int
    depth: int
    """Of subgraphs within subgraphs."""


def extent_of(model: onnx.ModelProto) -> Extent:
    """A few functions that each call the next twice can stand for billions of nodes."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    calls: dict[tuple[str, str, str], Extent | None] = {}

    def of_call(key: tuple[str, str, str]) -> Extent:
        if key not in calls:
            calls[key] = None
            calls[key] = of_nodes(functions[key].node)
        if (found := calls[key]) is None:
            raise Error(f"the model's function '{key[1]}' calls itself", "Export it again.")
        return found

    def of_nodes(nodes: Sequence[onnx.NodeProto]) -> Extent:
        count, depth = len(nodes), 0
        for node in nodes:
            if functions and (key := (node.domain, node.op_type, node.overload)) in functions:
                inner = of_call(key)
                count, depth = count + inner.nodes - 1, max(depth, inner.depth)
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.GRAPH:
                    inner = of_nodes(attribute.g.node)
                    count, depth = count + inner.nodes, max(depth, inner.depth + 1)
        return Extent(count, depth)

    return of_nodes(model.graph.node)
