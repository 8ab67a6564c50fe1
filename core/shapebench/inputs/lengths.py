"""How many items a sequence or a map gets, if the user does not say."""

import onnx_ir as ir

from shapebench.containers import KEYS
from shapebench.graph.nodes import CONTAINERS, op, operand
from shapebench.inputs.constraints import Constraint, OneOf
from shapebench.inputs.index_ranges import scalar
from shapebench.inputs.signature import axis_symbol

FEWEST_ITEMS, MOST_KEYS = 2, 64


def default_lengths(model: ir.Model, constraints: dict[str, Constraint]) -> dict[str, int]:
    """By symbol: enough for each place that the graph reads, or the keys that it knows."""
    lengths = {}
    for value in model.graph.inputs:
        name, kind = value.name or "", value.type
        if isinstance(kind, ir.OptionalType):
            kind = kind.elem_type
        if not isinstance(kind, CONTAINERS):
            continue
        readers = (node for node, _ in value.uses() if op(node) == "SequenceAt")
        places = [scalar(operand(node, 1)) or 0 for node in readers]
        length = max([FEWEST_ITEMS, *(max(place + 1, -place) for place in places)])
        if isinstance(keys := constraints.get(name + KEYS, {}).get(None), OneOf):
            length = min(len(keys.values), MOST_KEYS)
        lengths[axis_symbol(name, 0)] = length
    return lengths
