"""Outputs that need more than the plain rule."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from shapebench.arithmetic import symbols_in
from shapebench.backend import TensorSpec
from shapebench.check.verify import Fixed
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.load import load
from shapebench.graph.nodes import op, required
from shapebench.graph.properties import all_nodes
from shapebench.graph.quantized import has_quantized_weights, is_quantizing, quantizer_of


@dataclass(frozen=True)
class OutputKinds:
    """What a graph says about how its outputs may differ between honest runtimes."""

    detections: Mapping[str, int] = field(default_factory=dict)
    """For the outputs that non-maximum suppression selects, the axis that lists them."""
    levels: frozenset[str] = frozenset()
    """Integers from quantized arithmetic, which stand for numbers and have their noise."""
    weight_only: frozenset[str] = frozenset()
    """Those behind a product with quantized weights, in a graph that is otherwise of floats."""
    logarithms: frozenset[str] = frozenset()
    """They are -inf where the reference takes a subnormal number for zero, as on some CPUs."""


def output_kinds(model: ir.Model, graph: Fixed) -> OutputKinds:
    detections = _detection_axes(graph.report.blocking_operators, graph.inputs, graph.outputs)
    made = ((value.name or "", value.producer()) for value in model.graph.outputs)
    logarithms = frozenset(name for name, node in made if node and op(node) == "Log")
    plain = OutputKinds(detections, logarithms=logarithms)
    if not any(map(is_quantizing, all_nodes(model))):
        return plain
    flow = Dataflow(load(graph.path))

    def is_noisy(node: ir.Node | None) -> bool:
        """One QuantizeLinear after exact arithmetic is not: it only has rounding edges."""
        if node is None or op(node) != "QuantizeLinear":
            return node is not None
        return flow.follows(required(node), is_quantizing)

    outputs = flow.outputs.items()
    levels = frozenset(name for name, value in outputs if is_noisy(quantizer_of(value)))
    if graph.precision == "int8":
        return replace(plain, levels=levels)
    behind = (name for name, value in outputs if flow.follows(value, has_quantized_weights))
    return replace(plain, levels=levels, weight_only=frozenset(behind))


def _detection_axes(
    blocking: Collection[str], inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> dict[str, int]:
    """In a graph with non-maximum suppression, each output's one axis that no input settles."""
    if "NonMaxSuppression" not in blocking:
        return {}
    known = {dim for spec in inputs for dim in spec.shape or ()}

    def is_open(dim: int | str | None) -> bool:
        return dim is None or (isinstance(dim, str) and not known >= set(symbols_in(dim) or [dim]))

    axes = {s.name: [a for a, dim in enumerate(s.shape or ()) if is_open(dim)] for s in outputs}
    return {name: found[0] for name, found in axes.items() if len(found) == 1}
