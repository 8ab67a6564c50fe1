"""Whether a new model computes what the old one did. A bad export agrees with itself."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.arrays import Arrays
from shapebench.check.checker import CheckResult, dead_reason
from shapebench.check.reference import ReferenceRun, extended, first_that_runs
from shapebench.check.search import Search, hints
from shapebench.check.unreached import Unreached
from shapebench.errors import Error, listing
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.findings.baseline import SameWeights, SharedWeightFile
from shapebench.findings.finding import Finding
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.sameness import same_graphs
from shapebench.inputs import roles
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.signature import InputShapes
from shapebench.workers.client import WorkerError

MOST_TRIED_SHAPES = 24


@dataclass(frozen=True)
class AgainstOld:
    outputs: Mapping[str, CheckResult]
    """For each workload, as `model/workload`."""
    findings: Sequence[Finding] = ()


def compare_outputs(cases: Sequence[ModelWorkload], context: RunContext) -> AgainstOld:
    news, olds = subject_cases(cases), [case for case in cases if case.model.role == "baseline"]
    if not olds:
        return AgainstOld({})
    new, old = context.subject, olds[0].model
    context.progress(f"Comparing the outputs of {new.label} and {old.label}")
    same, shared = same_graphs(Dataflow(new.ir), Dataflow(old.ir)), _shared_weights(new, old)
    findings = [(SameWeights if same else SharedWeightFile)(file) for file in shared[:1]]

    def verdict(case: ModelWorkload) -> CheckResult:
        if same and not shared:
            return CheckResult("ok", 0)
        found = _Comparison(news[case.id], case, context).verdict()
        if shared and found.status == "ok":
            reason = f"both read their weights from {shared[0]}; give the old one its own"
            return CheckResult("unverified", found.error, reason)
        return found

    return AgainstOld({f"{new.label}/{case.id}": verdict(case) for case in olds}, findings)


def _shared_weights(new: LoadedModel, old: LoadedModel) -> list[str]:
    return [str(file) for file in new.files[1:] if any(map(file.samefile, old.files[1:]))]


class _Comparison:
    def __init__(self, new: ModelWorkload, old: ModelWorkload, context: RunContext) -> None:
        self._new, self._old, self._context, self._plan = new, old, context, context.plan
        self._point, self._open = old.workload.traffic.extremes[0], context.plan.declared_open()
        self._shapes: dict[object, str] = {}

    def verdict(self) -> CheckResult:
        new, old, runner = self._new, self._old, self._context.reference
        if gone := [n for n in old.reference.outputs[0] if n not in new.reference.outputs[0]]:
            return CheckResult("mismatch", math.inf, f"they lack {listing(gone, 3)}")
        types = {spec.name: spec.dtype for spec in new.model.outputs}
        for spec in old.model.outputs:
            if (now := types.get(spec.name, spec.dtype)) != spec.dtype and "(" in now + spec.dtype:
                return CheckResult(
                    "mismatch", math.inf, f"'{spec.name}' is {now}, not {spec.dtype}"
                )
        flows = self._flow(new), self._flow(old)
        variations = self._plan.variations(self._point)
        searches = [Search(flow, old.rule(), variations, runner) for flow in flows]
        want = self._old_answers(flows, searches)

        known, got = (
            dict(zip(map(id, new.reference.inputs), new.reference.outputs, strict=True)),
            [],
        )
        for feeds in want.inputs:
            try:
                got.append(known.get(id(feeds)) or runner.run(new.reference.file, [feeds])[0])
            except WorkerError as error:
                reason = f"{self._where(feeds)}only the old one runs: {error}"
                return CheckResult("mismatch", math.inf, reason)
        # Both ran on one runtime, so quantized weights excuse nothing.
        checker = old.checker(replace(want, random=want.random & new.reference.random))
        checker = replace(checker, kinds=replace(checker.kinds, weight_only=frozenset()))
        found = checker(got)
        if found.status == "mismatch":
            sets = zip(checker.by_set(), got, want.inputs, strict=True)
            results = ((feeds, each([outputs])) for each, outputs, feeds in sets)
            feeds, first = next(pair for pair in results if pair[1].status == "mismatch")
            return replace(first, reason=self._where(feeds) + first.reason)

        unreached = Unreached(*flows, want.inputs, old.rule(), runner)
        untaken = [
            flow.outermost(s.untaken(want.inputs)) for flow, s in zip(flows, searches, strict=True)
        ]
        if branches := unreached.differing_branches(*untaken):
            remedy = "give inputs that do with --inputs, or --freeze what decides it"
            reason = f"no input took {branches[0]}, and the graphs differ there; {remedy}"
            return CheckResult("unverified", found.error, reason)
        if random := unreached.differing_outputs(sorted(checker.reference.random & types.keys())):
            reason = f"{listing(random, 3)} is random; set the noise to 0 with --value"
            return CheckResult("unverified", found.error, reason)
        if dead := unreached.differing_outputs(checker.dead_outputs()):
            return CheckResult("unverified", found.error, dead_reason(dead, want.outputs))
        return replace(found, status="ok", reason="") if checker.unverified_reason() else found

    def _old_answers(self, flows: Sequence[Dataflow], searches: Sequence[Search]) -> ReferenceRun:
        """On every set that could tell the two apart, and that the old model takes."""
        want, runner = self._old.reference, self._context.reference
        want = extended(want, [self._plan.widened(self._point)], runner)
        want = extended(want, self._plan.categories(self._old.model, self._point), runner)
        for symbol in self._open.symbols if self._open else ():
            size = self._point.sizes[symbol]
            # Far enough that a baked divisor shows. Models with strides run only at some sizes.
            larger = [min(2 * size, size + 32) or 1, size + 32, size + 8, size + 1]
            smaller = [size // 2, size - 32, size - 8, size - 1]
            for sizes in (larger, smaller):
                want = self._at_one_of(symbol, sizes, want)
        for flow, search in zip(flows, searches, strict=True):
            conditions = [branch.condition for branch in search.untaken(want.inputs)]
            near = [round(hint) + step for hint in hints(flow, conditions) for step in (0, 1, -1)]
            for symbol in self._open.symbols if self._open and conditions else ():
                for size in dict.fromkeys([*near, 1, 0]):
                    want = self._if_it_takes_more(
                        self._at_one_of(symbol, [size], want), want, search
                    )
            want = extended(want, search.find(want.inputs, ()), runner)
        borders = [feeds for search in searches for feeds in search.borders(want.inputs)]
        return extended(want, borders, runner)

    def _at_one_of(self, symbol: str, sizes: Sequence[int], want: ReferenceRun) -> ReferenceRun:
        """With the first of these sizes at which the old model runs, if there is one."""
        requests = itertools.islice(self._requests(symbol, sizes), MOST_TRIED_SHAPES)
        if found := first_that_runs(self._context.reference, requests, want):
            point, run = found
            self._shapes[_shapes(run.inputs[0])] = self._plan.signature.label(point)
            inputs, outputs = [*want.inputs, *run.inputs], [*want.outputs, *run.outputs]
            return replace(want, inputs=inputs, outputs=outputs)
        return want

    @staticmethod
    def _if_it_takes_more(more: ReferenceRun, want: ReferenceRun, search: Search) -> ReferenceRun:
        return more if search.untaken(more.inputs) != search.untaken(want.inputs) else want

    def _requests(self, symbol: str, sizes: Sequence[int]) -> Iterator[tuple[InputShapes, Arrays]]:
        assert self._open is not None
        plan = self._plan
        points = self._open.moved(self._point, symbol, sizes, plan.spans(self._open))
        return plan.requests_at(p for p in points if not roles.mask_warning(plan.signature, p))

    def _flow(self, case: ModelWorkload) -> Dataflow:
        """Of a graph that has all the branches that a size could decide."""
        try:
            return Dataflow(self._plan.canonical(case.model, self._point, self._open)[0])
        except Error:
            graph = case.main_graph
            return Dataflow(self._plan.canonical(case.model, graph.point, graph.kept)[0])

    def _where(self, feeds: Arrays) -> str:
        label = self._shapes.get(_shapes(feeds))
        return f"at {label}, " if label else ""


def _shapes(feeds: Arrays) -> object:
    return tuple(array.shape for array in feeds.values())
