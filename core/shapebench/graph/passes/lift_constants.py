"""Give constants one form, whether they came as nodes or as initializers.

While a graph is rewritten they belong to no graph: any node may use one, and one that loses its
users is gone. In the end each becomes an initializer of the graph that uses it.
"""

import numpy as np
import onnx_ir as ir

from shapebench.errors import Error
from shapebench.graph.nodes import Array, graphs_of, label, op, stored
from shapebench.graph.shapes.state import SMALL, InferenceState

_PLAIN = {"float": np.float32, "int": np.int64}


def lift_constants(main: ir.Graph, state: InferenceState) -> int:
    """Return how many Constant nodes there were. The outputs must be pinned."""
    lifted = 0
    for graph in list(graphs_of(main)):
        for name, value in list(graph.initializers.items()):
            if (tensor := stored(value)) is not None:
                del graph.initializers[name]
                value.replace_all_uses_with(state.constant(tensor, name))
        nodes = [node for node in graph if op(node) == "Constant"]
        for node in nodes:
            value = node.outputs[0]
            value.replace_all_uses_with(state.constant(_contents(node), value.name))
        graph.remove(nodes)
        lifted += len(nodes)
    return lifted


def place_constants(main: ir.Graph) -> list[tuple[ir.Graph, ir.Value]]:
    """Choose a graph for each constant, in the order of first use.

    Importers see through a subgraph's own constants best, so each gets copies of the small ones.
    Weights that several graphs use go to the main graph.
    """
    homes: dict[ir.Value, ir.Graph] = {}
    for graph in graphs_of(main):
        copies: dict[ir.Value, ir.Value] = {}
        for node in graph:
            for place, value in enumerate(node.inputs):
                if value is None or (tensor := stored(value)) is None:
                    continue
                if homes.setdefault(value, graph) is graph:
                    continue
                if tensor.size > SMALL:
                    homes[value] = main
                    continue
                if value not in copies:
                    copies[value] = ir.Value(name=value.name, type=value.type, const_value=tensor)
                    homes[copies[value]] = graph
                node.replace_input_with(place, copies[value])
    homes.update((value, main) for value in main.outputs if stored(value) is not None)
    return [(graph, value) for value, graph in homes.items()]


def _contents(node: ir.Node) -> Array | ir.TensorProtocol:
    for name, each in node.attributes.items():
        kind = name.removeprefix("value_").removesuffix("s")
        if each.type == ir.AttributeType.TENSOR:
            tensor: ir.TensorProtocol = each.value  # as_tensor() checks a protocol, slowly.
            return tensor
        if kind in _PLAIN:
            return np.array(each.value, _PLAIN[kind])
        if kind == "string":
            texts = each.value if name == "value_strings" else [each.value]
            encoded = [text if isinstance(text, bytes) else text.encode() for text in texts]
            shape = ir.Shape([len(encoded)] if name == "value_strings" else [])
            return ir.StringTensor(encoded, shape=shape)
    raise Error(f"{label(node)} has no value", "Export the model again.")
