"""Bind a graph's inputs, and simplify it as far as their shapes allow."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import onnx
import onnx_ir as ir

from shapebench.backend import Feature
from shapebench.errors import Error, listing
from shapebench.files import MB
from shapebench.findings.finding import Finding
from shapebench.findings.graph import LoopsKept, NoShapeRule
from shapebench.graph import properties
from shapebench.graph.binding import Binding
from shapebench.graph.nodes import collector_paused, label, op
from shapebench.graph.operators import SIZED_BY
from shapebench.graph.passes import (
    cancel_reshapes,
    decide_ifs,
    drop_no_ops,
    fuse_into_conv,
    lower_fused,
    lower_sequences,
    merge_chains,
    settle_pools,
    settle_reshapes,
    unroll_loops,
    widen_pad_axes,
    widen_signals,
)
from shapebench.graph.passes.annotate import annotate, name_uniquely
from shapebench.graph.passes.bind_inputs import bind_inputs
from shapebench.graph.passes.convert_opset import convert_opset
from shapebench.graph.passes.drop_zipmaps import drop_zipmaps
from shapebench.graph.passes.editor import Editor
from shapebench.graph.passes.fold_constants import fold_constants
from shapebench.graph.passes.inline_functions import inline_functions
from shapebench.graph.passes.lift_constants import lift_constants, place_constants
from shapebench.graph.passes.pad_cache import pad_cache
from shapebench.graph.passes.pin_outputs import pin_outputs, unpin_outputs
from shapebench.graph.passes.remove_dead_code import remove_dead_code
from shapebench.graph.passes.sort_nodes import sort_nodes
from shapebench.graph.passes.upgrade_legacy import upgrade_legacy
from shapebench.graph.rewriter import Pass, Rewriter
from shapebench.graph.shapes.sizes import CannotRun
from shapebench.graph.shapes.state import InferenceState, RunNode

Status = Literal["static", "symbolic", "partial"]
"""Every size is a number; or follows from kept dimensions; or some depend on values."""

_MOST_SWEEPS = 20  # Two to four do for real models. The graph is right after any number.


@dataclass(frozen=True)
class FixSettings:
    fold_limit: int = MB
    """The most bytes by which folding one node may grow the file."""
    unroll_loops: bool = False
    """Unroll each Loop and Scan whose trip count is certain."""
    opset: int | None = None
    rounding: bool = True
    """Allow rewrites that change rounding."""
    strict: bool = False
    """Raise `NotStatic` rather than leave sizes that depend on values."""
    zipmaps: bool = True
    """False: give the tensor behind each ZipMap in the place of its maps."""
    lower: frozenset[str] = frozenset()
    """The fused operators to write in standard ones."""


class NotStatic(Error):
    """Sizes depend on values, and the user asked for that to fail."""


class ModelCannotRun(Error):
    """By inference, which a real run outranks."""

    def __init__(self, binding: Binding, reason: str) -> None:
        where = f"at {describe(binding)}" if binding.shapes else "with these inputs"
        remedy = "Choose other sizes, or export the model with these dimensions open."
        super().__init__(f"the model cannot run {where}", reason, remedy)
        self.reason = reason


@dataclass(frozen=True)
class Report:
    status: Status
    nodes_before: int
    nodes_after: int
    passes: Mapping[str, int]
    """How often each pass acted, for those that did."""
    blockers: tuple[str, ...]
    """The nodes whose output sizes do not follow from the inputs' shapes, as `Op 'name'`."""
    blocking_operators: frozenset[str]
    warnings: tuple[Finding, ...]

    @property
    def changed_rounding(self) -> bool:
        return fuse_into_conv.fuse_into_conv.__name__ in self.passes

    @property
    def lowered(self) -> bool:
        return "lower_fused" in self.passes


def canonicalize(
    model: ir.Model, binding: Binding, run_node: RunNode, settings: FixSettings = FixSettings()
) -> Report:
    """Rewrite the model in place. After an `Error` it is in no state to be used."""
    before, counts = properties.count_nodes(model), Counter[str]()
    with collector_paused():
        counts["drop_zipmaps"] += 0 if settings.zipmaps else drop_zipmaps(model)
        nodes, warnings = _simplify(model, binding, run_node, settings, counts)
        if settings.lower:
            warnings += lower_fused.left_fused(model, settings.lower)
        if settings.opset is not None and settings.opset != properties.opset(model):
            convert_opset(model, settings.opset)
            counts["convert_opset"] += 1
            nodes, _ = _simplify(model, Binding(binding.shapes), run_node, settings, counts)
    blockers = tuple(map(label, nodes))
    model.metadata_props.pop(properties.BLOCKERS, None)
    if blockers and settings.strict:
        raise NotStatic(
            f"the result would be partial: sizes depend on values at {listing(blockers)}",
            "If an input decides them, --freeze it. Without --strict they are left open.",
        )
    if blockers:
        model.metadata_props[properties.BLOCKERS] = listing(blockers)
    is_open = Feature.DYNAMIC_SHAPES in properties.features(model)
    status: Status = "partial" if blockers else "symbolic" if is_open else "static"
    after, operators = properties.count_nodes(model), frozenset(map(op, nodes))
    return Report(status, before, after, dict(+counts), blockers, operators, warnings)


def describe(binding: Binding) -> str:
    """The shapes, as the user would type them."""
    shapes = binding.shapes.items()
    return listing((f"{name}={'x'.join(map(str, dims)) or 'scalar'}" for name, dims in shapes), 4)


def _passes(settings: FixSettings) -> list[Pass]:
    passes = [
        Pass(decide_ifs.decide_ifs, ["If"], early=True),
        Pass(decide_ifs.drop_doomed_branches, ["If"]),
        Pass(unroll_loops.unroll_sequence_loops, ["Loop"], early=True),
        Pass(lower_fused.lowering(settings.opset), settings.lower, early=True),
        Pass(fold_constants),
        Pass(drop_no_ops.drop_no_ops, drop_no_ops.OPERATORS),
        Pass(lower_sequences.lower_sequences, lower_sequences.OPERATORS),
        Pass(settle_reshapes.settle_reshapes, settle_reshapes.OPERATORS),
        Pass(cancel_reshapes.cancel_reshapes, cancel_reshapes.OPERATORS),
        Pass(settle_pools.settle_pools, settle_pools.OPERATORS),
        Pass(widen_pad_axes.widen_pad_axes, ["Pad"]),
        Pass(widen_signals.widen_signals, ["STFT"]),
        Pass(merge_chains.merge_chains, merge_chains.OPERATORS),
    ]
    if settings.unroll_loops:
        passes.append(Pass(unroll_loops.unroll_loops, unroll_loops.OPERATORS))
    if settings.rounding:
        passes.append(Pass(fuse_into_conv.fuse_into_conv, fuse_into_conv.OPERATORS))
    return passes


def _simplify(
    model: ir.Model,
    binding: Binding,
    run_node: RunNode,
    settings: FixSettings,
    counts: Counter[str],
) -> tuple[list[ir.Node], tuple[Finding, ...]]:
    graph, state = model.graph, InferenceState(model.opset_imports, settings.fold_limit, run_node)
    if binding.outputs is not None:
        graph.outputs[:] = [value for value in graph.outputs if value.name in binding.outputs]
    for_cache = pad_cache(graph, binding.cache) if binding.cache else []
    pin_outputs(graph)
    counts["sort_nodes"] += sort_nodes(graph)
    counts["inline_functions"] += inline_functions(model)
    counts["freeze_inputs"] += bind_inputs(graph, binding, state)
    counts["lift_constants"] += lift_constants(graph, state)
    rewriter = Rewriter([*for_cache, *_passes(settings)], Editor(graph, state), counts)
    try:
        counts["upgrade_legacy"] += upgrade_legacy(model, state)
        for _ in range(_MOST_SWEEPS):
            counts["remove_dead_code"] += remove_dead_code(graph)
            state.start_afresh()
            done = counts.total()
            rewriter.sweep(graph)
            if counts.total() == done:
                break
    except CannotRun as error:
        raise ModelCannotRun(binding, str(error)) from None
    if binding.outputs is not None:
        graph.inputs[:] = [value for value in graph.inputs if value.uses()]
    annotate(graph, state)
    unpin_outputs(graph)
    homes = place_constants(graph)
    name_uniquely(graph, (value for _, value in homes))
    for home, value in homes:
        value.shape = ir.Shape(state.shape(value) or ())
        home.initializers.add(value)
    graph.name = graph.name or "main"
    alive = set(graph.all_nodes()) if state.blockers else set()
    blockers = [node for node in state.blockers if node in alive]
    warnings = (*rewriter.editor.warnings, *_left_undone(graph, blockers, settings))
    return blockers, warnings


def _left_undone(
    graph: ir.Graph, blockers: Sequence[ir.Node], settings: FixSettings
) -> Iterator[Finding]:
    foreign = {op(node) for node in blockers if not onnx.defs.has(node.op_type, node.domain)}
    if foreign := foreign - set(SIZED_BY):
        yield NoShapeRule(tuple(sorted(foreign)))
    if settings.unroll_loops and (
        loops := [label(node) for node in graph.all_nodes() if op(node) in unroll_loops.OPERATORS]
    ):
        yield LoopsKept(tuple(loops), unroll_loops.MOST_NODES)
