"""Building clones, and measuring bundles of them against the dynamic build alone."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapebench.arrays import Arrays
from shapebench.artifacts.builder import Artifact
from shapebench.check.original import run_original
from shapebench.check.reference import with_expected
from shapebench.deploy.routing import CloneShapes, route
from shapebench.errors import Error
from shapebench.files import MB
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.engine import measure
from shapebench.measure.ratios import PendingComparison, apply_holm
from shapebench.measure.rows import Entry, Heat, Method, NotBuilt, Problem
from shapebench.measure.statistics import Estimate
from shapebench.measure.summary import summarize
from shapebench.progress import silent
from shapebench.results import document
from shapebench.tasks.specializing.assembly import Contents
from shapebench.tasks.specializing.demand import BucketSpec, demands
from shapebench.tasks.specializing.padding import Padder
from shapebench.tasks.steps.lineup import Lineup
from shapebench.tasks.steps.workshop import Order
from shapebench.workers.probe import BackendInfo

ONE_LOOK = {"launches": 1, "blocks": 1, "warm_up_s": 0.0}


@dataclass
class Candidate:
    wish: BucketSpec
    record: document.Clone
    built: tuple[CloneShapes, Artifact] | None = None
    checks: Sequence[Arrays] = ()
    """At its own shape, at its shortest, and one step outside on every side."""


class Yard:
    def __init__(
        self,
        lineup: Lineup,
        workload: WorkloadData,
        dynamic: Entry,
        runtime: BackendInfo,
        method: Method,
        padder: Padder | None,
    ) -> None:
        """`dynamic` is the row of the fallback by itself. `runtime` builds the clones."""
        self._lineup, self._workload, self._dynamic = lineup, workload, dynamic
        self._runtime, self._method, self._padder = runtime, method, padder
        self._case, order = lineup.orders[dynamic]
        self._shop = lineup.workshop
        self._candidates: dict[object, Candidate] = {}
        self._fallback = self._artifact(dataclasses.replace(order, bundled=True))
        bare = self._look(self._bundled(Contents(self._fallback), []), [])
        if bare.status == "mismatch" or bare.memory_mb is None:
            raise NotBuilt(str(order.runtime.choice), Problem(bare.status, bare.problem or ""))
        self._bare_mb = bare.memory_mb.peak

    def candidates(self, wishes: Sequence[BucketSpec]) -> list[Candidate]:
        """Each is built, and checked in a bundle of its own, once."""
        keys = [(wish.point.key, wish.most_padding) for wish in wishes]
        for key, wish in zip(keys, wishes, strict=True):
            if key not in self._candidates:
                self._candidates[key] = self._candidate(wish)
        return [self._candidates[key] for key in keys]

    def contents(self, chosen: Sequence[Candidate]) -> Contents:
        """With no clone to take turns with, the fallback is built as it would be by itself."""
        assert self._dynamic.artifact is not None
        clones = [each.built for each in chosen if each.built]
        fallback = self._fallback if clones else self._dynamic.artifact
        return Contents(fallback, clones, self._padder.padding if self._padder else None)

    def race(self, chosen: Sequence[Candidate], step: str, launches: int | None = None) -> Heat:
        """The dynamic build alone, then the bundle: both behind the same guards and copies."""
        bundle = self._bundled(self.contents(chosen), [s for each in chosen for s in each.checks])
        artifact = self.contents([]).write(self._shop.pool.folder("bundle"))
        alone = dataclasses.replace(self._dynamic, artifact=artifact, visits=[], second=None)
        heat = Heat(self._workload, [alone, bundle], prewarmed=True)
        method = dataclasses.replace(self._method, launches=launches or self._method.launches)
        measure(self._shop.pool, [heat], method, lambda at: self._shop.progress(f"{step}. {at}"))
        for entry in heat.entries:
            if entry.problem:
                raise NotBuilt(f"the {entry.build} row", entry.problem)
        return heat

    def weigh(self, candidates: Sequence[Candidate], launches: int | None = None) -> float:
        """Record each clone's gain on its own requests, in the mixed order, where it shares the
        caches with the others. Returns their
        gain together, less what they cost the fallback.
        """
        if not (built := [each for each in candidates if each.built and not each.record.refusal]):
            return 0.0
        heat, bundle = self.race(built, "Trying clones", launches), self.contents(built).bundle
        alone, together = (demands(heat, entry) for entry in heat.entries)
        found = [route(each.point.shapes, bundle.clones, bundle.padding) for each in alone]
        owners = np.array([-1 if each is None else each[0] for each in found])
        counts = np.array([each.count for each in alone])
        before, after = (np.array([d.count * d.ms for d in row]) for row in (alone, together))
        base = summarize(heat.entries[0], heat, self._method, "", 1)
        claims = {}
        for place, each in enumerate(built):
            if (own := owners == place).any():
                ratios = np.log(after[own].sum(axis=0) / before[own].sum(axis=0))
                row = base.model_copy(update={"id": each.record.shape})
                claims[place] = PendingComparison(
                    row, base, "baseline", Estimate.of(ratios.tolist())
                )
            each.record.requests = float(counts[own].sum() / counts.sum())
            each.record.saves = float((before[own].sum() - after[own].sum()) / before.sum())
        for place, comparison in zip(claims, apply_holm(list(claims.values())), strict=True):
            built[place].record.comparison = comparison
        return 1 - float(after.sum() / before.sum())

    def _candidate(self, wish: BucketSpec) -> Candidate:
        plan, padding = self._lineup.plan, self._padder.padding if self._padder else None
        record = document.Clone(shape=plan.signature.label(wish.point), requests=0)
        if padding and wish.most_padding:
            record.padded_from = wish.point.sizes[padding.dimension] - wish.most_padding
        try:
            case = self._lineup.case_at(wish.point)
            artifact = self._artifact(Order(self._runtime, case.blueprints[0], bundled=True))
        except Error as error:
            record.refusal = error.cause
            return Candidate(wish, record)
        shapes = {spec.name: wish.point.shapes[spec.name] for spec in artifact.manifest.inputs}
        others = [feeds for _, feeds in plan.requests_at(self._around(wish))]
        checks = [*case.reference.inputs, *others]
        made = Candidate(wish, record, (CloneShapes(shapes, wish.most_padding), artifact), checks)
        row = self._look(self._bundled(self.contents([made]), checks), checks[:1])
        if row.status == "mismatch" or row.memory_mb is None:
            record.refusal = f"{row.status}: {row.problem}"
        else:
            record.memory_mb = max(0.0, row.memory_mb.peak - self._bare_mb)
        record.size_mb = (self.contents([made]).size - Contents(self._fallback).size) / MB
        return made

    def _around(self, wish: BucketSpec) -> Iterator[InputShapes]:
        kept, point = self._lineup.kept, wish.point
        assert kept is not None
        steps = [{name: point.sizes[name] + step} for name in kept.symbols for step in (-1, 1)]
        nearby = [kept.at({**point.sizes, **s}) for s in steps if min(s.values()) > 0]
        if self._padder and wish.most_padding:
            shortest = point.sizes[self._padder.padding.dimension] - wish.most_padding
            nearby += [self._padder.at_length(point, n) for n in (shortest - 1, shortest) if n > 0]
        spans = self._lineup.plan.spans(kept).items()
        return (p for p in nearby if all(s.low <= p.sizes[name] <= s.high for name, s in spans))

    def _artifact(self, order: Order) -> Artifact:
        (outcome,) = self._shop.fill([order])
        if isinstance(outcome, Problem):
            raise NotBuilt(str(order.runtime.choice), outcome)
        return outcome

    def _bundled(self, contents: Contents, checks: Sequence[Arrays]) -> Entry:
        """A row for the bundle, judged on the workload's checks and on those of `checks` that the
        original takes.
        """
        workload, bundle = dataclasses.replace(self._workload, spare_checks=checks), contents.bundle
        reference = self._case.reference
        if checks:
            reference = run_original(self._shop.runner, self._case.subject, workload)
        reference = with_expected(reference, workload)
        if self._padder:
            shapes = ({n: array.shape for n, array in feeds.items()} for feeds in reference.inputs)
            found = (route(each, bundle.clones, bundle.padding) for each in shapes)
            reference = self._padder.as_padded(reference, [f[1] if f else 0 for f in found])
        self._shop.runner.close()
        runtime = self._runtime if contents.clones else self._dynamic.runtime
        return dataclasses.replace(
            self._dynamic,
            runtime=runtime,
            build="bundle",
            judge=dataclasses.replace(self._dynamic.judge, reference=reference),
            second=None,
            artifact=contents.write(self._shop.pool.folder("bundle")),
            visits=[],
        )

    def _look(self, entry: Entry, requests: Sequence[Arrays]) -> document.Row:
        """A bundle's status, and its memory after the largest request and these."""
        held = [self._workload.requests[0], *requests]
        workload = dataclasses.replace(self._workload, requests=held, replay=[len(requests)])
        heat, method = Heat(workload, [entry]), dataclasses.replace(self._method, **ONE_LOOK)  # type: ignore[arg-type]
        measure(self._shop.pool, [heat], method, silent)
        return summarize(entry, heat, method, "", 1)
