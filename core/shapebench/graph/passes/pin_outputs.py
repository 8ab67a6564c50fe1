"""Keep every graph's outputs out of the way of rewrites.

Each output is pinned: an Identity makes it, which no rewrite touches. So no other pass needs to
think of outputs that are inputs, constants or one another. In the end the pins go, where they can.
"""

import onnx
import onnx_ir as ir

from shapebench.graph.nodes import graphs_of, required, stored


def pin_outputs(owner: ir.Graph) -> None:
    for graph in list(graphs_of(owner)):
        pins: dict[ir.Value, ir.Value] = {}
        for place, value in enumerate(graph.outputs):
            # The main graph may list one output twice; in a subgraph each needs its own name.
            if value not in pins or graph is not owner:
                pins[value] = ir.Value(name=value.name, type=value.type, shape=value.shape)
                pins[value].doc_string = value.doc_string
                name = f"{value.name}/Identity"
                graph.append(ir.Node("", "Identity", [value], outputs=[pins[value]], name=name))
            graph.outputs[place] = pins[value]


def is_pin(node: ir.Node) -> bool:
    return bool(node.outputs) and node.outputs[0].is_graph_output()


def unpin_outputs(main: ir.Graph) -> None:
    for graph in graphs_of(main):
        heirs: dict[ir.Value, ir.Value] = {}
        for output in dict.fromkeys(graph.outputs):
            pin = output.producer()
            assert pin is not None
            if (tensor := stored(required(pin))) is not None and not tensor.size:
                pin.replace_input_with(0, _without_data(tensor))
            elif (heir := _heir(required(pin), output, graph, graph is main, heirs)) is not None:
                heir.name, heir.type, heir.shape = output.name, output.type, output.shape
                heir.doc_string = output.doc_string or heir.doc_string
                heirs[heir] = output
                pin.resize_inputs(0)
        by_output = {output: heir for heir, output in heirs.items()}
        graph.outputs[:] = [by_output.get(output, output) for output in graph.outputs]
        graph.remove([pin for output in by_output if (pin := output.producer())])


def _heir(
    source: ir.Value, output: ir.Value, graph: ir.Graph, main: bool, taken: dict[ir.Value, ir.Value]
) -> ir.Value | None:
    """The value that can be the output in its pin's stead."""
    if (tensor := stored(source)) is not None:
        return ir.Value(const_value=tensor) if main else None
    if source.is_graph_input():
        return source if main and source.name == output.name else None
    return source if source.graph is graph and source not in taken else None


def _without_data(empty: ir.TensorProtocol) -> ir.Value:
    """A merged decoder gives such outputs. OpenVINO finds none that is an initializer itself, and
    takes one with raw data of no bytes for a scalar.
    """
    proto = onnx.TensorProto(data_type=empty.dtype, dims=empty.shape.numpy())
    tensor = ir.serde.deserialize_tensor(proto)
    return ir.Value(name="empty", type=ir.TensorType(empty.dtype), const_value=tensor)
