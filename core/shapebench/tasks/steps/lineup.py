"""Which rows a run has, and what each is checked against."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from shapebench.backend import Feature
from shapebench.backends.registry import BackendSpec
from shapebench.check.checker import OutputChecker, detection_axes
from shapebench.check.equivalence import Tolerance, rule_for
from shapebench.check.original import run_original
from shapebench.check.reference import Reference, first_that_runs, with_expected
from shapebench.check.verify import NotEquivalent
from shapebench.graph import properties
from shapebench.inputs.distribution import ShapeDistribution
from shapebench.inputs.dynamic_dims import DynamicDims
from shapebench.inputs.generate import VARIANTS
from shapebench.inputs.plan import InputPlan, LoadedModel
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.rows import Entry, Heat, Problem, Second
from shapebench.tasks.steps.workshop import Blueprint, Order, Workshop
from shapebench.workers.probe import BackendInfo

THEIRS = "onnxruntime"
"""The runtime on which the untouched model is a row."""
PLACEMENT = ("provider", "provider_options", "cpu_fallback", "python")


def original_choice(choices: Sequence[BackendSpec]) -> BackendSpec | None:
    """The user's file as it is, on the device where they asked for ONNX Runtime."""
    first = next((choice for choice in choices if choice.name == THEIRS), None)
    if first is None:
        return None
    placement = {key: value for key, value in first.options.items() if key in PLACEMENT}
    return BackendSpec(first.name, first.target, {**placement, "aot": "false"})


def opens_original(runtime: BackendInfo) -> bool:
    return runtime.choice.name == THEIRS and not runtime.ahead_of_time


@dataclass
class Case:
    """One model on one workload."""

    subject: LoadedModel
    workload: WorkloadData
    reference: Reference
    second: tuple[InputShapes, Reference] | None = None
    blueprints: list[Blueprint] = field(default_factory=list)
    """The static one, the dynamic one, or both."""


class Lineup:
    def __init__(
        self,
        workshop: Workshop,
        plan: InputPlan,
        dynamic: bool = True,
        tolerance: float | None = None,
    ) -> None:
        """Without `dynamic`, only a mix of shapes gets dynamic builds."""
        self.workshop, self.plan, self.tolerance = workshop, plan, tolerance
        mixed = any(traffic.fixed is None for traffic in plan.traffic)
        self.kept: DynamicDims | None = plan.kept(everything=True) if dynamic or mixed else None
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.subjects: list[LoadedModel] = []
        plan.check_computed_sizes()
        self.workloads = [plan.workload(traffic) for traffic in plan.traffic]
        self.cases: list[list[Case]] = [[] for _ in self.workloads]
        """For each workload, a case for each model."""
        self.orders: dict[Entry, tuple[Case, Order]] = {}
        for subject in plan.subjects:
            self.add(subject)

    def heats(self, runtimes: Sequence[BackendInfo], paired: bool = False) -> list[Heat]:
        """Every row, built. Among them the originals come first, as the baseline."""
        heats = []
        for workload, cases in zip(self.workloads, self.cases, strict=True):
            entries = [
                entry
                for runtime in sorted(runtimes, key=lambda runtime: not opens_original(runtime))
                for entry in self._entries(runtime, cases, paired)
            ]
            heats.append(Heat(workload, entries, paired))
        self.build([entry for heat in heats for entry in heat.entries])
        return heats

    def entry(self, case: Case, order: Order) -> Entry:
        """A row that is yet to be built."""
        runtime, precision = order.runtime, properties.precision(case.subject.model)
        # Expected outputs are the original's, and a variant is judged by its own graph.
        own = (
            case.reference if case.subject.variant else with_expected(case.reference, case.workload)
        )
        entry = Entry(
            model=case.subject.source.label,
            workload=case.workload.traffic.id,
            runtime=runtime,
            build="original" if order.original else order.blueprint.build,
            precision=precision if runtime.precision == "fp32" else runtime.precision,
            judge=self.judge(case, runtime, own),
            variant=case.subject.variant,
        )
        if entry.build == "dynamic" and case.second:
            point, reference = case.second
            growth = point.elements / max(1, case.workload.traffic.points[0].elements)
            label = self.plan.signature.label(point)
            entry.second = Second(label, self.judge(case, runtime, reference), growth)
        if not runtime.probe.can_build:
            entry.problem = _not_here(runtime)
        self.orders[entry] = case, order
        return entry

    def rule(self, case: Case, runtime: BackendInfo) -> Tolerance:
        return rule_for(properties.precision(case.subject.model), runtime.precision, self.tolerance)

    def judge(self, case: Case, runtime: BackendInfo, reference: Reference) -> OutputChecker:
        return OutputChecker(reference, self.rule(case, runtime), self.detections(case))

    def case_at(self, point: InputShapes) -> Case:
        """The first model at one shape of a mix, on the user's own samples if there are any."""
        mix = self.workloads[0].traffic
        pairs = zip(mix.points, mix.samples, strict=False)
        own = list({id(sample): sample for at, sample in pairs if at.key == point.key}.values())
        label = self.plan.signature.label(point)
        traffic = ShapeDistribution(label, "shape", [point], [point, point], own[:VARIANTS])
        return self._case(self.subjects[0], self.plan.workload(traffic))

    def blueprint_for_all(self) -> Blueprint:
        """One graph of the first model that serves every workload."""
        case, kept = self.cases[0][0], self.plan.kept()
        if case.blueprints[-1].kept or len(self.cases) == 1:
            return case.blueprints[-1]
        return dataclasses.replace(case.blueprints[0], kept=kept, graphs={})

    def detections(self, case: Case) -> dict[str, int]:
        try:
            fixed = self.workshop.graph(case.blueprints[0]).fixed
        except NotEquivalent:  # It costs only the rows that are built from that graph.
            return {}
        return detection_axes(fixed.report.blockers, fixed.inputs, fixed.outputs)

    def build(self, entries: Sequence[Entry]) -> None:
        entries = [entry for entry in entries if not entry.problem]
        outcomes = self.workshop.fill([self.orders[entry][1] for entry in entries])
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, Problem):
                entry.problem = outcome
            else:
                entry.artifact = outcome
                entry.problem = None if entry.runtime.probe.can_run else _not_here(entry.runtime)

    def add(self, subject: LoadedModel) -> None:
        """A variant gets only the first kind of build that the first model has."""
        self.workshop.progress(f"Running {subject.source.label} for reference")
        shared: Blueprint | None = None
        made = []
        for workload, cases in zip(self.workloads, self.cases, strict=True):
            made.append(case := self._case(subject, workload))
            if subject.variant and cases[0].blueprints[0].kept:
                case.blueprints.clear()
            if self.kept and not (subject.variant and case.blueprints):
                first, truth = workload.traffic.points[0], self._truth(case.reference)
                shared = shared or Blueprint(self.plan, subject, first, self.kept, truth)
                case.blueprints.append(shared)
                self._add_second_shape(case, cases[:1], self.kept)
        for case, cases in zip(made, self.cases, strict=True):
            cases.append(case)
        self.subjects.append(subject)

    def _case(self, subject: LoadedModel, workload: WorkloadData) -> Case:
        case = Case(subject, workload, run_original(self.workshop.runner, subject, workload))
        if point := workload.traffic.fixed:
            truth = self._truth(case.reference)
            case.blueprints.append(Blueprint(self.plan, subject, point, None, truth))
        return case

    def _truth(self, reference: Reference) -> Reference | None:
        """Verifying a graph reads its inner shapes, which other runtimes need not keep."""
        return reference if self.workshop.runner.choice.name == THEIRS else None

    def _add_second_shape(self, case: Case, earlier: Sequence[Case], kept: DynamicDims) -> None:
        if (point := case.workload.traffic.fixed) is None:
            return
        # Rows that take turns hold the same requests, so the first model picks the shape.
        taken = [(each.second[0], each.second[1].inputs[0]) for each in earlier if each.second]
        nearby = taken if earlier else self.plan.nearby(point, kept)
        case.second = first_that_runs(self.workshop.runner, nearby, case.reference)
        if case.second is None:
            self.notes.append(
                f"{case.subject.source.label} runs at no shape near {case.workload.traffic.id}, "
                "so nothing shows that its dynamic builds take another."
            )

    def _entries(
        self, runtime: BackendInfo, cases: Sequence[Case], paired: bool
    ) -> Iterator[Entry]:
        if not runtime.probe.can_build:
            yield self.entry(cases[0], Order(runtime, cases[0].blueprints[0]))
            return
        original = opens_original(runtime)
        # Where a static build is possible, having no dynamic one is not worth a row.
        both = Feature.DYNAMIC_SHAPES in runtime.features and not original
        for place in range(len(cases[0].blueprints) if both else 1):
            for case in cases[:1] if original and not paired else cases:
                if place < len(case.blueprints):
                    yield self.entry(case, Order(runtime, case.blueprints[place], original))


def _not_here(runtime: BackendInfo) -> Problem:
    probe = runtime.probe
    status = "built" if probe.can_build else "unavailable"
    return Problem(status, probe.problem, remedy=probe.remedy or None)  # type: ignore[arg-type]
