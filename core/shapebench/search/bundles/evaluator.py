"""Building clones, and measuring bundles of them against the dynamic build alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shapebench.analysis.ratios import PendingComparison, apply_holm
from shapebench.analysis.statistics import Estimate
from shapebench.analysis.summary import summarize
from shapebench.arrays import Arrays
from shapebench.artifacts.builder import Artifact
from shapebench.backends.info import BackendInfo
from shapebench.check.original import run_original
from shapebench.check.reference import with_expected
from shapebench.config.timing import TimingConfig
from shapebench.deploy.routing import CloneShapes, route
from shapebench.errors import Error
from shapebench.experiment.build import Builder, BuildRequest
from shapebench.experiment.cases import at_shape
from shapebench.experiment.context import RunContext
from shapebench.experiment.graphs import GraphSpec
from shapebench.experiment.padding import Padder
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import BuiltRow
from shapebench.files import MB
from shapebench.hosts.host import HostError
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.engine import measure
from shapebench.measure.samples import ComparisonGroup, GroupSamples, closed_loop
from shapebench.progress import Progress, silent
from shapebench.results.document import Clone, Row
from shapebench.search.bundles.assembly import Contents
from shapebench.search.bundles.costs import BucketSpec, shape_costs
from shapebench.search.bundles.fallback import Fallback


@dataclass(frozen=True)
class Candidate:
    record: Clone
    built: tuple[CloneShapes, Artifact] | None = None
    checks: Sequence[Arrays] = ()
    """At its own shape, at its shortest, and one step outside on every side."""
    wrong: bool = False

    def noting(self, **fields: object) -> "Candidate":
        return replace(self, record=self.record.model_copy(update=fields))


@dataclass(frozen=True)
class BundleSamples:
    samples: GroupSamples
    alone: str
    bundle: str


@dataclass(frozen=True)
class BundleEvaluator:
    fallback: Fallback
    clones_on: BackendInfo
    padder: Padder | None
    timing: TimingConfig
    context: RunContext
    builder: Builder
    bundled_fallback: Artifact
    bare_mb: float = 0.0
    """The memory of a bundle with no clone."""
    _candidates: dict[object, Candidate] = field(default_factory=dict)

    @staticmethod
    def start(
        fallback: Fallback,
        clones_on: BackendInfo,
        padder: Padder | None,
        timing: TimingConfig,
        context: RunContext,
        builder: Builder,
    ) -> "BundleEvaluator":
        """Build the fallback as a part of a bundle, and check it so."""
        spec, timing = fallback.row.spec, replace(timing, whole_replay=True)
        artifact = _build_part(spec.backend, spec.graph, builder)
        made = BundleEvaluator(fallback, clones_on, padder, timing, context, builder, artifact)
        bare = made._smoke_run(made._row(Contents(artifact), []), [])
        if bare.status == "mismatch" or bare.memory_mb is None:
            raise NotBuilt(str(spec.backend.spec), Problem(bare.status, bare.problem or ""))
        return replace(made, bare_mb=bare.memory_mb.peak)

    def candidates(self, specs: Sequence[BucketSpec]) -> list[Candidate]:
        """Each is built, and checked in a bundle of its own, once."""
        keys = [(spec.point.key, spec.most_padding) for spec in specs]
        for key, spec in zip(keys, specs, strict=True):
            if key not in self._candidates:
                self._candidates[key] = self._candidate(spec)
        return [self._candidates[key] for key in keys]

    def contents(self, chosen: Sequence[Candidate]) -> Contents:
        """With no clone to take turns with, the fallback is built as it would be by itself."""
        clones = [each.built for each in chosen if each.built]
        fallback = self.bundled_fallback if clones else self.fallback.row.require_artifact()
        return Contents(fallback, clones, self.padder.padding if self.padder else None)

    def measure_bundle(
        self, chosen: Sequence[Candidate], step: str, launches: int | None = None
    ) -> BundleSamples:
        """The dynamic build alone, and the bundle: both behind the same guards and copies."""
        bundle = self._row(self.contents(chosen), [s for each in chosen for s in each.checks])
        artifact = self.contents([]).write(self.context.pool.folder("bundle"))
        spec = self.fallback.row.spec
        alone = BuiltRow(replace(spec, case=replace(spec.case, second=None)), artifact)
        samples = self._measure(
            [alone, bundle],
            self.fallback.workload,
            replace(self.timing, launches=launches or self.timing.launches),
            lambda at: self.context.progress(f"{step}. {at}"),
        )
        for row in samples.rows.values():
            if row.problem:
                raise NotBuilt(f"the {row.row.spec.build} row", row.problem)
        return BundleSamples(samples, alone.id, bundle.id)

    def measure_gains(
        self, candidates: Sequence[Candidate], launches: int | None = None
    ) -> tuple[list[Candidate], float]:
        """Each clone with its gain on its own requests, in the mixed order, where it shares the
        caches with the others. And their gain together, less what they cost the fallback.
        """
        tried = [n for n, each in enumerate(candidates) if each.built and not each.record.refusal]
        if not (built := [candidates[n] for n in tried]):
            return list(candidates), 0.0
        run, bundle = (
            self.measure_bundle(built, "Trying clones", launches),
            self.contents(built).bundle,
        )
        alone, together = (shape_costs(run.samples, row) for row in (run.alone, run.bundle))
        routes = [route(each.point.shapes, bundle.clones, bundle.padding) for each in alone]
        owners = np.array([-1 if each is None else tried[each[0]] for each in routes])
        counts = np.array([each.count for each in alone])
        before, after = (np.array([c.count * c.ms for c in costs]) for costs in (alone, together))
        base = summarize(run.samples, self.context.resources.threads)[run.alone]
        measured, pending = list(candidates), {}
        for n in tried:
            if (own := owners == n).any():
                ratios = np.log(after[own].sum(axis=0) / before[own].sum(axis=0)).tolist()
                row = base.model_copy(update={"id": candidates[n].record.shape})
                pending[n] = PendingComparison(row, base, "baseline", Estimate.of(ratios))
            measured[n] = measured[n].noting(
                requests=float(counts[own].sum() / counts.sum()),
                saves=float((before[own].sum() - after[own].sum()) / before.sum()),
            )
        for n, comparison in zip(pending, apply_holm(list(pending.values())), strict=True):
            measured[n] = measured[n].noting(comparison=comparison)
        return measured, 1 - float(after.sum() / before.sum())

    def _candidate(self, spec: BucketSpec) -> Candidate:
        plan, point = self.context.plan, spec.point
        made = Candidate(Clone(shape=plan.signature.label(point), requests=0))
        if self.padder and spec.most_padding:
            length = point.sizes[self.padder.padding.dimension]
            made = made.noting(padded_from=length - spec.most_padding)
        try:
            case = at_shape(self.fallback.row.spec.case, point, self.context)
            artifact = _build_part(self.clones_on, case.main_graph, self.builder)
        except HostError:
            raise
        except Error as error:
            return made.noting(refusal=error.cause)
        shapes = {port.name: point.shapes[port.name] for port in artifact.manifest.inputs}
        checks = [*case.reference.inputs, *(f for _, f in plan.requests_at(self._around(spec)))]
        made = replace(
            made, built=(CloneShapes(shapes, spec.most_padding), artifact), checks=checks
        )
        contents = self.contents([made])
        made = made.noting(size_mb=(contents.size - Contents(self.bundled_fallback).size) / MB)
        row = self._smoke_run(self._row(contents, checks), checks[:1])
        if row.status == "mismatch" or row.memory_mb is None:
            made = replace(made, wrong=row.status == "mismatch")
            return made.noting(refusal=f"{row.status}: {row.problem}")
        return made.noting(memory_mb=max(0.0, row.memory_mb.peak - self.bare_mb))

    def _around(self, spec: BucketSpec) -> Iterator[InputShapes]:
        kept, point = self.fallback.row.spec.graph.kept, spec.point
        assert kept is not None
        steps = [{name: point.sizes[name] + step} for name in kept.symbols for step in (-1, 1)]
        nearby = [kept.at({**point.sizes, **s}) for s in steps if min(s.values()) > 0]
        if self.padder and spec.most_padding:
            shortest = point.sizes[self.padder.padding.dimension] - spec.most_padding
            nearby += [self.padder.at_length(point, n) for n in (shortest - 1, shortest) if n > 0]
        spans = self.context.plan.spans(kept).items()
        return (p for p in nearby if all(s.low <= p.sizes[name] <= s.high for name, s in spans))

    def _row(self, contents: Contents, checks: Sequence[Arrays]) -> BuiltRow:
        """A row for the bundle, judged on the workload's checks and on those of `checks` that the
        original takes.
        """
        spec, bundle = self.fallback.row.spec, contents.bundle
        workload, right = replace(spec.case.workload, spare_checks=checks), spec.case.reference
        if checks:
            right = run_original(self.context.reference, spec.case.model, workload)
        reference = with_expected(right, workload)
        if self.padder:
            shapes = ({n: array.shape for n, array in feeds.items()} for feeds in reference.inputs)
            found = (route(each, bundle.clones, bundle.padding) for each in shapes)
            reference = self.padder.as_padded(reference, [f[1] if f else 0 for f in found])
        self.context.reference.close()
        backend = self.clones_on if contents.clones else spec.backend
        checker = replace(spec.checker, reference=reference)
        bundled = replace(spec, backend=backend, build="bundle", checker=checker)
        return BuiltRow(bundled, contents.write(self.context.pool.folder("bundle")))

    def _smoke_run(self, row: BuiltRow, requests: Sequence[Arrays]) -> Row:
        """A bundle's status, and its memory after the largest request and these."""
        held = [self.fallback.workload.requests[0], *requests]
        workload = replace(self.fallback.workload, requests=held, replay=[len(requests)])
        timing = replace(self.timing, launches=1, blocks=1, warm_up_s=0.0)
        samples = self._measure([row], workload, timing, silent)
        return summarize(samples, self.context.resources.threads)[row.id]

    def _measure(
        self,
        rows: Sequence[BuiltRow],
        workload: WorkloadData,
        timing: TimingConfig,
        progress: Progress,
    ) -> GroupSamples:
        group = ComparisonGroup(workload, closed_loop(workload, timing), rows)
        return measure([group], timing, self.context.pool, progress)[0]


def _build_part(backend: BackendInfo, graph: GraphSpec, builder: Builder) -> Artifact:
    resources = replace(builder.resources, bundled=True)
    (outcome,) = builder.build_all([BuildRequest(backend, graph, resources)])
    if isinstance(outcome, Problem):
        raise NotBuilt(str(backend.spec), outcome)
    return outcome
