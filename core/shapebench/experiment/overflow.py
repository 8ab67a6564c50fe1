"""A CPU computes fp16 graphs in fp32, and so hides an overflow that a GPU would have."""

import math
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from shapebench.check.tapped import TappedGraph
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload
from shapebench.experiment.context import RunContext
from shapebench.experiment.precision import samples_of
from shapebench.findings.graph import HalfOverflow
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.hazards import nan_sources
from shapebench.graph.load import load
from shapebench.graph.nodes import label, operands, read, results, stored

LARGEST = 65504.0
FILL_VALUE = 60000.0
"""A node that is given this much has overflowed before, or applies a mask, which may overflow."""
MOST_SETS = 8
HALF = {ir.DataType.FLOAT16}


def half_overflows(
    cases: Sequence[ModelWorkload], context: RunContext, builder: Builder
) -> list[HalfOverflow]:
    """In each fp16 model, and in the user's own if a backend computes it in fp16."""
    halved = any(backend.precision == "fp16" for backend in context.backends)
    found: dict[str, HalfOverflow] = {}
    for case in cases:
        model = case.model
        if model.role == "baseline" or model.label in found:
            continue
        types = HALF | {ir.DataType.FLOAT} if halved and model.role == "subject" else HALF
        if model.precision != "fp16" and types is HALF:
            continue
        try:
            flow = Dataflow(load(builder.graph(case.main_graph).path))
        except Error:  # Its rows say so.
            continue
        if nodes := dict(_overflowing(flow, types, case, context)):
            peak = next(iter(nodes.values()))
            known = peak if math.isfinite(peak) else None
            found[model.label] = HalfOverflow(model.label, tuple(map(label, nodes)), known)
    return list(found.values())


def _overflowing(
    flow: Dataflow, types: set[ir.DataType], case: ModelWorkload, context: RunContext
) -> Iterator[tuple[ir.Node, float]]:
    floats = [
        value
        for node in flow.nodes
        for value in results(node)
        if isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()
    ]
    run, sets = TappedGraph(flow, floats, context.reference), samples_of(case)[:MOST_SETS]
    traces = list(filter(None, map(run, sets)))
    peaks = {
        value: max((each.peaks.get(value, 0) for each in traces), default=0) for value in floats
    }

    def is_filled(value: ir.Value) -> bool:
        if (tensor := stored(value)) is not None and tensor.dtype.is_floating_point():
            return bool((abs(read(tensor)) >= FILL_VALUE).any())
        return peaks.get(value, 0) >= FILL_VALUE and value.dtype in types

    may_be_nan = set(nan_sources(flow.model))
    for node in flow.nodes:
        peak = max((peaks.get(v, 0) for v in results(node) if v.dtype in types), default=0)
        is_nan = math.isinf(peak) and node in may_be_nan
        if peak > LARGEST and not is_nan and not any(map(is_filled, operands(node))):
            yield node, peak
