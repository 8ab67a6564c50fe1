"""Which rows a run has. A row's id is its key, and names its twin."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.artifacts.builder import Artifact
from shapebench.backend import Feature
from shapebench.backends import reference
from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import format_spec
from shapebench.check.checker import OutputChecker
from shapebench.experiment.build import Builder, BuildRequest
from shapebench.experiment.cases import ModelWorkload, SecondShape, subject_cases
from shapebench.experiment.graphs import GraphSpec
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.results.document import Build


@dataclass(frozen=True, eq=False)
class RowSpec:
    """A program, on a workload, judged against a reference."""

    case: ModelWorkload
    backend: BackendInfo
    graph: GraphSpec
    build: Build
    checker: OutputChecker
    twin: str | None = None
    """In a gate, the id of the old model's row that this one is set against."""

    @staticmethod
    def of(case: ModelWorkload, backend: BackendInfo, graph: GraphSpec) -> "RowSpec":
        build: Build = "original" if reference.opens_original(backend) else graph.kind
        return RowSpec(case, backend, graph, build, case.checker(case.expected, backend.precision))

    @property
    def id(self) -> str:
        backend = format_spec(self.backend.spec.name, self.options)
        return "/".join([self.case.model.label, backend, self.build, self.precision, self.case.id])

    @property
    def options(self) -> Mapping[str, str]:
        return reference.row_options(self.backend)

    @property
    def precision(self) -> str:
        arithmetic = self.backend.precision
        return self.case.model.precision if arithmetic == "fp32" else arithmetic

    @property
    def lossy(self) -> bool:
        return self.case.model.role == "variant" or self.backend.precision != "fp32"

    @property
    def second(self) -> SecondShape | None:
        return self.case.second if self.build == "dynamic" else None

    @property
    def second_checker(self) -> OutputChecker | None:
        return replace(self.checker, reference=self.second.reference) if self.second else None

    def is_of(self, backend: BackendInfo) -> bool:
        """Whether naming that backend asks for this row, however its options are spelt."""

        def key(each: BackendInfo) -> object:
            return each.spec.name, reference.row_options(each), reference.opens_original(each)

        return key(backend) == key(self.backend)


@dataclass(frozen=True, eq=False)
class BuiltRow:
    spec: RowSpec
    artifact: Artifact | None
    problem: Problem | None = None

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def runs(self) -> bool:
        return self.problem is None

    def require_artifact(self) -> Artifact:
        if self.artifact is None:
            assert self.problem is not None
            raise NotBuilt(str(self.spec.backend.spec), self.problem)
        return self.artifact


def plan_rows(cases: Sequence[ModelWorkload], backends: Sequence[BackendInfo]) -> list[RowSpec]:
    """In the order in which they are shown, with the untouched model first."""
    rows: dict[str, RowSpec] = {}
    for workload, subject in subject_cases(cases).items():
        others = [case for case in cases if case.id == workload and case is not subject]
        for backend in sorted(backends, key=lambda each: not reference.opens_original(each)):
            for row in _rows(subject, others, backend):
                rows.setdefault(row.id, row)
    return list(rows.values())


def build_rows(rows: Sequence[RowSpec], builder: Builder) -> list[BuiltRow]:
    buildable = [row for row in rows if row.backend.probe.can_build]
    requests = [
        BuildRequest(
            row.backend, row.graph, row.case.resources, row.second.point if row.second else None
        )
        for row in buildable
    ]
    built = dict(zip(buildable, builder.build_all(requests), strict=True))

    def with_outcome(row: RowSpec) -> BuiltRow:
        outcome, probe = built.get(row), row.backend.probe
        if isinstance(outcome, Problem):
            return BuiltRow(row, None, outcome)
        return BuiltRow(
            row, outcome, None if outcome and probe.can_run else Problem.not_here(probe)
        )

    return [with_outcome(row) for row in rows]


def _rows(
    subject: ModelWorkload, others: Sequence[ModelWorkload], backend: BackendInfo
) -> Iterator[RowSpec]:
    if not backend.probe.can_build:
        yield RowSpec.of(subject, backend, subject.main_graph)
        return
    original = reference.opens_original(backend)
    # Where a static build is possible, having no dynamic one is not worth a row.
    both = Feature.DYNAMIC_SHAPES in backend.features and not original
    for kind in subject.graphs if both else [subject.main_graph.kind]:
        rows = [
            RowSpec.of(case, backend, case.graphs[kind])
            for case in others
            if kind in case.graphs and not (original and case.model.role == "variant")
        ]
        twin = next((row.id for row in rows if row.case.model.role == "baseline"), None)
        yield replace(RowSpec.of(subject, backend, subject.graphs[kind]), twin=twin)
        yield from rows
