"""A copy of a canonical graph in which rounding errors reach each discrete decision.

Its outputs over many runs are the answers that an honest runtime could give.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from shapebench.backend import TensorSpec
from shapebench.graph import protos
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.instrument import FLOAT, Emitter, open_copy, write_copy
from shapebench.graph.nodes import attribute, op, operands, read, required, stored
from shapebench.graph.operators import COPYING, ORDERING
from shapebench.graph.quantized import is_quantizing, quantizer_of

SETTINGS = [TensorSpec(f"shapebench/{name}", "float32", ()) for name in "abcd"]
SHIFT, SPREAD, MARGIN, QUANTIZED_MARGIN = SETTINGS
"""More inputs. The error is `SHIFT + SPREAD * uniform(-1, 1)`, times a margin of the peak."""

_FLOOR, _MASKED, _SENTINEL = 3e-3, -9e3, 1e8

_SELECTING = {"ArgMax": 0, "ArgMin": 0, "Hardmax": 0, "TopK": 0, "NonMaxSuppression": 1}
"""With the operand that holds the scores."""
_STEPS = ("Round", "Floor", "Ceil", "Sign")
_JUMPS = ("Mod", "Shrink", "ThresholdedRelu")
_EXACT = COPYING | {"Abs", "Clip", "Max", "MaxPool", "Min", "Neg", "Relu", "TopK", "Where"}
_EXACT |= {"ReduceMax", "ReduceMin"}
DECIDING = frozenset([*_SELECTING, *ORDERING, *_STEPS, *_JUMPS, "Cast", "QuantizeLinear"])


@dataclass(frozen=True)
class Site:
    """An operand that gets an error."""

    node: ir.Node
    place: int
    quantized: bool

    @property
    def value(self) -> ir.Value:
        return required(self.node, self.place)


def sites(flow: Dataflow) -> list[Site]:
    quantized_outputs = {quantizer_of(value) for value in flow.outputs.values()}
    edges: dict[tuple[ir.Node, int], None] = {}
    for node in flow.nodes:
        if (place := _SELECTING.get(op(node))) is not None:
            # Runtimes also order exact ties as they like, but only where they sort.
            if op(node) not in ("TopK", "NonMaxSuppression"):
                edges |= dict.fromkeys(_inexact(node))
            elif _is_float(required(node, place)):
                edges[node, place] = None
        elif _has_edges(node) or (op(node) == "QuantizeLinear" and node in quantized_outputs):
            edges |= dict.fromkeys(_inexact(node))
    return [
        Site(node, place, flow.follows(required(node, place), is_quantizing))
        for node, place in edges
        if flow.inputs_behind(required(node, place))  # Arithmetic on sizes is left alone.
    ]


def write_noisy(model: Path, at: list[Site]) -> Path:
    proto, emit = open_copy(model), Emitter("shapebench/noise")
    by_node: dict[str | None, list[Site]] = {}
    for site in at:
        by_node.setdefault(site.node.name, []).append(site)
    for graph in list(protos.graphs_in(proto)):
        for place, node in reversed(list(enumerate(graph.node))):
            for site in by_node.get(node.name, ()):
                node.input[site.place] = _disturbed(site, emit, seed=at.index(site))
            emit.insert(graph, place)
    for spec in SETTINGS:
        proto.graph.input.append(onnx.helper.make_tensor_value_info(spec.name, FLOAT, []))
    return write_copy(proto, model, "noisy")


def _is_float(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_floating_point()


def _has_edges(node: ir.Node) -> bool:
    if op(node) == "Cast":
        return not ir.DataType(attribute(node, "to")).is_floating_point()
    return op(node) in (*ORDERING, *_STEPS, *_JUMPS)


def _inexact(decision: ir.Node) -> Iterator[tuple[ir.Node, int]]:
    """The nearest operands before a node that rounding has touched.

    An error that is added there passes through a Relu or a Clip as a real one does, so what they
    make exactly equal to a threshold stays so.
    """
    pending, seen = [decision], {decision}
    while pending:
        for place, value in enumerate((node := pending.pop()).inputs):
            if value is None or not _is_float(value) or (source := value.producer()) is None:
                continue
            if not _is_exact(source):
                yield node, place
            elif source not in seen and op(source) not in _STEPS:
                seen.add(source)
                pending.append(source)


def _is_exact(node: ir.Node) -> bool:
    if op(node) in ("Add", "Sub", "Mul"):  # Runtimes fold constants into one another.
        constants = (tensor for value in operands(node) if (tensor := stored(value)) is not None)
        return not any((read(tensor) % 1).any() for tensor in constants)
    return op(node) in _EXACT or op(node) in _STEPS


def _disturbed(site: Site, emit: Emitter, seed: int) -> str:
    node, name = site.node, site.value.name or ""
    value = emit("Cast", name, to=FLOAT)
    ordinary = emit("Less", emit("Abs", value), emit.constant(_SENTINEL))
    size = emit("Where", ordinary, emit("Abs", value), emit.constant(0))
    if op(node) in _SELECTING:  # The winners set the scale, and not what a mask has put far below.
        least = op(node) == "ArgMin" or not attribute(node, "largest", 1)
        scores = emit("Neg", value) if least else value
        scores = emit("Where", ordinary, scores, emit.constant(-_SENTINEL))
        scale = emit("Max", emit("Abs", emit("ReduceMax", scores, keepdims=0)), size)
        scale = emit("Max", scale, emit.constant(_FLOOR))
    else:  # A zero is exact, and what a mask has put far below sets no scale but its own.
        seen = emit("Where", emit("Greater", value, emit.constant(_MASKED)), size, emit.constant(0))
        peak = emit("Max", emit("ReduceMax", seen, keepdims=0), emit.constant(_FLOOR))
        scale = emit("Mul", emit("Max", peak, size), emit("Sign", size))
    margin = (QUANTIZED_MARGIN if site.quantized else MARGIN).name
    draw = emit("RandomUniformLike", value, low=-1.0, high=1.0, seed=float(seed))
    share = emit("Mul", emit("Add", emit("Mul", draw, SPREAD.name), SHIFT.name), margin)
    return emit("Add", name, emit("Cast", emit("Mul", share, scale), to=int(site.value.dtype or 0)))
