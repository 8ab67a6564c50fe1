"""Whether parts of two graphs are the same computation, whatever their names."""

from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from shapebench.graph.dataflow import Dataflow
from shapebench.graph.nodes import bodies, op, read, required

Pair = tuple[ir.Value, ir.Value]


def same_graphs(ours: Dataflow, theirs: Dataflow) -> bool:
    if not ours.outputs.keys() >= theirs.outputs.keys():
        return False
    pairs = [(ours.outputs[name], value) for name, value in theirs.outputs.items()]
    return same_up_to(ours, theirs, pairs) is not None


def same_up_to(
    ours: Dataflow,
    theirs: Dataflow,
    pairs: Iterable[Pair],
    stops: Callable[[ir.Value], bool] = lambda _: False,
) -> list[Pair] | None:
    """The pairs that would have to be equal for these to be, or None if the nodes differ.

    The comparison goes back to the inputs, or to where `stops` holds for both tensors.
    """
    if _functions(ours.model) != _functions(theirs.model):
        return None
    pending = [(_source(a), _source(b)) for a, b in pairs]
    left: list[Pair] = []
    seen = set(pending)
    while pending:
        if (before := _step_back(ours, theirs, *pending.pop())) is None:
            return None
        for pair in ((_source(a), _source(b)) for a, b in before):
            if pair not in seen:
                seen.add(pair)
                (left if all(map(stops, pair)) else pending).append(pair)
    return left


def _functions(model: ir.Model) -> list[object]:
    return [ir.serde.serialize_function(function) for function in model.functions.values()]


def _source(value: ir.Value) -> ir.Value:
    while (node := value.producer()) and op(node) == "Identity":
        value = required(node)
    return value


def _step_back(ours: Dataflow, theirs: Dataflow, a: ir.Value, b: ir.Value) -> list[Pair] | None:
    first, second = a.producer(), b.producer()
    if first and second:
        return _operands(ours, theirs, first, second) if a.index() == b.index() else None
    if first or second or a.is_graph_input() != b.is_graph_input():
        return None
    if a.is_graph_input() and a.graph in ours.owners and b.graph in theirs.owners:
        if a.graph.inputs.index(a) != b.graph.inputs.index(b):
            return None
        return _operands(ours, theirs, ours.owners[a.graph], theirs.owners[b.graph])
    is_constant = a.const_value is not None and not a.is_graph_input()
    named_alike = (a.name, a.dtype) == (b.name, b.dtype) and a.is_graph_input()
    return [] if (is_constant or named_alike) and _equal(a.const_value, b.const_value) else None


def _operands(ours: Dataflow, theirs: Dataflow, a: ir.Node, b: ir.Node) -> list[Pair] | None:
    def outline(flow: Dataflow, node: ir.Node) -> object:
        present = [value is not None for value in node.inputs]
        types = {name: each.type for name, each in node.attributes.items()}
        opset = flow.model.opset_imports.get(node.domain)
        return node.op_identifier(), opset, present, len(node.outputs), types

    if outline(ours, a) != outline(theirs, b):
        return None
    values: list[tuple[Sequence[ir.Value | None], Sequence[ir.Value | None]]]
    values = [(a.inputs, b.inputs)]
    for name, attribute in a.attributes.items():
        first, second = attribute.value, b.attributes[name].value
        if first in bodies(a) and len(first.outputs) == len(second.outputs):
            values.append((first.outputs, second.outputs))
        elif not _equal(first, second):
            return None
    return [(x, y) for xs, ys in values for x, y in zip(xs, ys, strict=True) if x and y]


def _equal(a: object, b: object) -> bool:
    if not (isinstance(a, ir.TensorProtocol) and isinstance(b, ir.TensorProtocol)):
        return a == b
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype == ir.DataType.STRING:
        return bool((read(a) == read(b)).all())
    return read(a).tobytes() == read(b).tobytes()
