"""What a graph asks of a backend, and of whoever checks its outputs."""

import onnx_ir as ir

from shapebench.backend import Feature
from shapebench.graph.maps import key_type
from shapebench.graph.nodes import bodies, is_random, op, operands, reads, results
from shapebench.graph.quantized import quantizes_activations

BLOCKERS = "shapebench.value_dependent_sizes"
"""The key of the metadata in which a fixed model names the nodes that keep it partial."""

_CONTROL = {
    "If": Feature.BRANCHES,
    "Loop": Feature.LOOPS,
    "Scan": Feature.LOOPS,
    "SequenceMap": Feature.LOOPS,
}
_HALVES = {ir.DataType.BFLOAT16: "bf16", ir.DataType.FLOAT16: "fp16"}


def features(model: ir.Model) -> frozenset[Feature]:
    """What a canonical graph needs beyond plain operators on tensors of fixed sizes."""
    found = {_CONTROL[op(node)] for node in model.graph.all_nodes() if op(node) in _CONTROL}
    shaped = (value for value in model.graph.inputs if not (value.type and key_type(value.type)))
    if any(value.shape is None or not value.shape.is_static() for value in shaped):
        found.add(Feature.DYNAMIC_SHAPES)
    if BLOCKERS in model.metadata_props:
        found.add(Feature.VALUE_DEPENDENT_SIZES)
    return frozenset(found)


def opset(model: ir.Model) -> int:
    """The version of the standard operators."""
    return model.opset_imports.get("", 1)


def precision(model: ir.Model) -> str:
    """The coarsest arithmetic in the graph: "int8", "bf16", "fp16" or "fp32"."""
    types: set[ir.DataType | None] = set()
    for node in all_nodes(model):
        if quantizes_activations(node):
            return "int8"
        if op(node) == "Cast":
            # Weights that are only stored in half precision are not computed in it.
            types.add(ir.DataType(node.attributes.get_int("to", 0)))
        else:
            types.update(value.dtype for value in operands(node))
    return next((name for dtype, name in _HALVES.items() if dtype in types), "fp32")


def random_outputs(model: ir.Model) -> set[str]:
    """The outputs that are downstream of a random operator."""

    def draws(node: ir.Node) -> bool:
        inner = [*bodies(node), model.functions.get(node.op_identifier(), ())]
        return is_random(node) or any(draws(each) for nodes in inner for each in nodes)

    pending = [node for node in model.graph if draws(node)]
    if not pending:
        return set()
    readers: dict[ir.Value, list[ir.Node]] = {}
    for node in model.graph:
        for value in reads(node):
            readers.setdefault(value, []).append(node)
    random: set[ir.Value] = set()
    while pending:
        for value in results(pending.pop()):
            if value not in random:
                random.add(value)
                pending += [each for each in readers.get(value, ()) if not _measures(each, value)]
    return {value.name or "" for value in model.graph.outputs if value in random}


def count_nodes(model: ir.Model) -> int:
    """Nodes in subgraphs and functions count. Constants are data, and do not."""
    return sum(op(node) != "Constant" for node in all_nodes(model))


def _measures(node: ir.Node, value: ir.Value) -> bool:
    """Whether the node reads only the shape of a draw, which is not random."""
    source = value.producer()
    return op(node) in ("Shape", "Size") and source is not None and is_random(source)


def all_nodes(model: ir.Model) -> list[ir.Node]:
    owners: list[ir.Graph | ir.Function] = [model.graph, *model.functions.values()]
    return [node for owner in owners for node in owner.all_nodes()]
