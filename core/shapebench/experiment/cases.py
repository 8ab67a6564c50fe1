"""Each model on each workload: its right outputs, and the graphs that its rows are built from."""

import functools
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import onnx_ir as ir

from shapebench.backend import Resources
from shapebench.check.checker import OutputChecker
from shapebench.check.coverage import Coverage, cover
from shapebench.check.equivalence import Tolerance, rule_for
from shapebench.check.kinds import OutputKinds, output_kinds
from shapebench.check.original import run_original
from shapebench.check.reference import (
    Reference,
    ReferenceRun,
    extended,
    first_that_runs,
    with_expected,
)
from shapebench.check.sensitivity import Sensitivity
from shapebench.check.ties import NearTies
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.graphs import GraphKind, GraphSpec
from shapebench.graph import noise, properties
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, canonicalize
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.hazards import behind_nan
from shapebench.graph.instrument import WHERE_OPSET
from shapebench.graph.load import load
from shapebench.graph.nodes import op
from shapebench.inputs.distribution import ShapeDistribution
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.generate import VARIANTS
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.signature import InputShapes, Signature
from shapebench.inputs.workload import WorkloadData


@dataclass(frozen=True)
class SecondShape:
    """The other shape at which a dynamic build must also run."""

    point: InputShapes
    label: str
    reference: Reference
    growth: float
    """Its number of input values over the timed shape's."""


@dataclass(frozen=True, eq=False)
class ModelWorkload:
    model: LoadedModel
    workload: WorkloadData
    items: float
    """The mean batch size of a request."""
    reference: ReferenceRun
    tolerance: float | None
    graphs: Mapping[GraphKind, GraphSpec]
    resources: Resources
    second: SecondShape | None = None
    kinds: OutputKinds = field(default_factory=OutputKinds)
    coverage: Coverage = field(default_factory=Coverage)
    ties: NearTies | None = None
    sensitivity: Sensitivity | None = None
    swept: str = ""
    """What a sweep of threads or of concurrency has added to its id."""
    stream: Reference | None = None
    """With `--feed-back`, its steps."""
    joined: Reference | None = None
    """With `--max-batch`, batches of its requests."""

    @property
    def id(self) -> str:
        return self.workload.traffic.id

    @property
    def main_graph(self) -> GraphSpec:
        """For a row that has only one."""
        return self.graphs.get("static") or self.graphs["dynamic"]

    @property
    def expected(self) -> Reference:
        """Outputs that came with the inputs are the original's. A variant is judged by its own."""
        own: Reference = self.reference
        if self.model.role != "variant":
            own = with_expected(own, self.workload)
        more = self.stream or self.joined
        return own + more if more else own

    def rule(self, arithmetic: str = "fp32") -> Tolerance:
        return rule_for(self.model.precision, arithmetic, self.tolerance)

    def checker(self, reference: Reference, arithmetic: str = "fp32") -> OutputChecker:
        # A tolerance that was typed is the only one.
        kinds = (
            self.kinds if self.tolerance is None else replace(self.kinds, weight_only=frozenset())
        )
        rule = self.rule(arithmetic)
        is_cut = self.stream is not None and len(self.stream.inputs) < 2
        lacking = "rounding alone decides its stream from the second step on" * is_cut
        return OutputChecker(
            reference, rule, kinds, self.coverage, self.ties, self.sensitivity, lacking
        )


def subject_cases(cases: Sequence[ModelWorkload]) -> dict[str, ModelWorkload]:
    """Those of the user's own model, by workload."""
    return {case.id: case for case in cases if case.model.role == "subject"}


def prepare_cases(
    context: RunContext, builder: Builder, *, static: bool, dynamic: bool
) -> list[ModelWorkload]:
    """A mix of shapes gets a dynamic graph, and a model with no open size a static one, anyway."""
    plan = context.plan
    mixed = any(traffic.fixed is None for traffic in plan.traffic)
    kept = plan.kept(everything=True) if dynamic or mixed else None
    workloads = [plan.workload(traffic) for traffic in plan.traffic]
    own = _prepare(context.subject, workloads, static or not kept, kept, {}, context, builder)
    others = (model for model in context.models if model is not context.subject)
    cases = own + [case for model in others for case in beside(own, model, context, builder)]
    return [_with_twins_sets(case, cases, context) for case in cases]


def beside(
    cases: Sequence[ModelWorkload], model: LoadedModel, context: RunContext, builder: Builder
) -> list[ModelWorkload]:
    """Another model on the subject's requests. A variant gets only the main kind of graph."""
    like = subject_cases(cases)
    graphs = [graph for case in like.values() for graph in case.graphs.values()]
    kept = next((graph.kept for graph in graphs if graph.kept), None)
    static = any(graph.kind == "static" for graph in graphs)
    workloads = [case.workload for case in like.values()]
    return _prepare(model, workloads, static, kept, like, context, builder)


Case = TypeVar("Case", bound=ModelWorkload)


def sweep_threads(
    cases: Sequence[Case], combinations: Mapping[str, Resources], load: str = ""
) -> list[Case]:
    """Each combination is a workload of its own, which shares its graphs and its reference."""

    def swept(case: Case, suffix: str) -> Case:
        traffic = replace(case.workload.traffic, id=case.id + load + suffix)
        workload = replace(case.workload, traffic=traffic)
        return replace(case, workload=workload, resources=combinations[suffix], swept=suffix)

    return [swept(case, suffix) for case in cases for suffix in combinations]


def at_shape(mix: ModelWorkload, point: InputShapes, context: RunContext) -> ModelWorkload:
    """The model at one shape of a mix, on the user's own samples if there are any."""
    pairs = zip(mix.workload.traffic.points, mix.workload.traffic.samples, strict=False)
    own = list({id(sample): sample for at, sample in pairs if at.key == point.key}.values())
    label = context.plan.signature.label(point)
    traffic = ShapeDistribution(label, "shape", [point], [point, point], own[:VARIANTS])
    return _case(mix.model, context.plan.workload(traffic), True, context)


def _prepare(
    model: LoadedModel,
    workloads: Sequence[WorkloadData],
    static: bool,
    kept: DynamicDims | None,
    like: Mapping[str, ModelWorkload],
    context: RunContext,
    builder: Builder,
) -> list[ModelWorkload]:
    context.progress(f"Running {model.label} for reference")
    cases, dynamic = [], None
    for workload in workloads:
        case = _case(model, workload, static, context)
        if kept and not (model.role == "variant" and case.graphs):
            # One dynamic graph serves every workload.
            dynamic = dynamic or GraphSpec(model, workload.traffic.points[0], kept, case.reference)
            second = _second_shape(case, kept, like.get(case.id), context)
            case = replace(case, graphs={**case.graphs, "dynamic": dynamic}, second=second)
        cases.append(case)
    ties = _near_ties(model, cases[0].reference, context)
    return [_covered(replace(case, ties=ties), context, builder) for case in cases]


def _case(
    model: LoadedModel, workload: WorkloadData, static: bool, context: RunContext
) -> ModelWorkload:
    reference, graphs = run_original(context.reference, model, workload), {}
    if static and (point := workload.traffic.fixed):
        graphs = {(graph := GraphSpec(model, point, None, reference)).kind: graph}
    signature = context.plan.signature
    items = statistics.fmean(_items(point, signature) for point in workload.traffic.points)
    tolerance, sensitivity = (
        context.config.tolerance,
        Sensitivity(reference.file, context.pool.local),
    )
    return ModelWorkload(
        model,
        workload,
        items,
        reference,
        tolerance,
        graphs,
        context.resources,
        sensitivity=sensitivity,
    )


def _second_shape(
    case: ModelWorkload, kept: DynamicDims, like: ModelWorkload | None, context: RunContext
) -> SecondShape | None:
    if (point := case.workload.traffic.fixed) is None:
        return None
    nearby = context.plan.nearby(point, kept)
    if like:  # Rows that take turns hold the same requests, so the subject picks the shape.
        nearby = ((s.point, s.reference.inputs[0]) for s in filter(None, [like.second]))
    if (found := first_that_runs(context.reference, nearby, case.reference)) is None:
        return None
    other, reference = found
    growth = other.elements / max(1, point.elements)
    return SecondShape(other, context.plan.signature.label(other), reference, growth)


def _covered(case: ModelWorkload, context: RunContext, builder: Builder) -> ModelWorkload:
    """With what its graph tells about its outputs, and with sets that reach all of that graph."""
    graph: Callable[[], ir.Model]
    try:
        fixed = builder.graph(case.main_graph)
        graph, features = functools.partial(load, fixed.path), fixed.features
        kinds = output_kinds(case.model.ir, fixed)
    except Error:  # It costs only the rows that are built from that graph.
        graph, features, kinds = case.model.unfixed, properties.features(case.model.ir), case.kinds
    variations = functools.partial(context.plan.variations, case.workload.traffic.extremes[0])
    reference, coverage = cover(
        case.reference, graph, features, case.rule(), variations, context.reference
    )
    if source := context.plan.nan_source:
        reached = behind_nan(Dataflow(case.model.ir))
        coverage = replace(coverage, nan_source=source, behind_nan=reached)
    return replace(case, reference=reference, kinds=kinds, coverage=coverage)


def _with_twins_sets(
    case: ModelWorkload, cases: Sequence[ModelWorkload], context: RunContext
) -> ModelWorkload:
    """In a gate, what a search found for one model is tried on the other too."""
    roles = {case.model.role} ^ {"subject", "baseline"}
    twins = (each for each in cases if each.id == case.id and roles == {each.model.role})
    own = set(map(id, case.reference.inputs))
    more = [feeds for twin in twins for feeds in twin.reference.inputs if id(feeds) not in own]
    return replace(case, reference=extended(case.reference, more, context.reference))


def _near_ties(model: LoadedModel, reference: ReferenceRun, context: RunContext) -> NearTies | None:
    def at_any_shape() -> ir.Model:
        graph = load(reference.file.path)
        settings = FixSettings(opset=max(properties.opset(graph), WHERE_OPSET), rounding=False)
        canonicalize(graph, Binding({}), context.run_node, settings)
        context.run_node.close()
        return graph

    decides = any(op(node) in noise.DECIDING for node in properties.all_nodes(model.ir))
    return NearTies(at_any_shape, context.pool.local) if decides else None


def _items(point: InputShapes, signature: Signature) -> int:
    batches = (symbol for symbol in signature.symbols if signature.is_batch(symbol))
    return next((point.sizes[symbol] for symbol in batches if symbol in point.sizes), 1)
