"""Whether a new model computes what the old one did. A bad export agrees with itself."""

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.check.checker import CheckResult, OutputChecker, dead_reason
from shapebench.check.equivalence import is_float
from shapebench.check.reference import Reference, extended
from shapebench.check.search import Search
from shapebench.check.unreached import Unreached
from shapebench.errors import Error, listing
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.experiment.gate_inputs import GateInputs
from shapebench.findings.baseline import OneSizeOnly, SameWeights, SharedWeightFile
from shapebench.findings.finding import Finding
from shapebench.graph import interface
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.hazards import behind_nan
from shapebench.graph.sameness import same_graphs
from shapebench.inputs.model import LoadedModel
from shapebench.workers.client import WorkerError

logger = logging.getLogger(__name__)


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
    findings: list[Finding] = [
        (SameWeights if same else SharedWeightFile)(file) for file in shared[:1]
    ]

    outputs = {}
    for case in olds:
        found, unmoved = CheckResult("ok", 0), list[str]()
        if shared or not same:
            found, unmoved = _Comparison(news[case.id], case, context).verdict()
        if shared and found.status == "ok":
            reason = f"both read their weights from {shared[0]}; give the old one its own"
            found = CheckResult("unverified", found.error, reason)
        outputs[f"{new.label}/{case.id}"] = found
        findings += [OneSizeOnly(tuple(unmoved))] * bool(unmoved)
    return AgainstOld(outputs, list(dict.fromkeys(findings)))


def _shared_weights(new: LoadedModel, old: LoadedModel) -> list[str]:
    return [str(file) for file in new.files[1:] if any(map(file.samefile, old.files[1:]))]


def _default_flags(model: LoadedModel) -> list[str]:
    """Such an input is not fed, so a canonical graph has lost the branch that it did not take."""
    flow, defaults = Dataflow(model.ir), interface.defaults(model.ir)
    deciding = flow.inputs_behind(*(value for each in flow.branches for value in each.conditions))
    flags = (spec.name for spec in model.inputs if spec.dtype == "bool")
    return [name for name in flags if name in defaults and name in deciding]


class _Comparison:
    def __init__(self, new: ModelWorkload, old: ModelWorkload, context: RunContext) -> None:
        self._new, self._old, self._context, self._plan = new, old, context, context.plan
        self._point, self._open = old.workload.traffic.extremes[0], context.plan.declared_open()

    def verdict(self) -> tuple[CheckResult, list[str]]:
        """With the open dimensions of which only one size could be compared."""
        new, old, runner = self._new, self._old, self._context.reference
        if gone := [n for n in old.reference.outputs[0] if n not in new.reference.outputs[0]]:
            return CheckResult("mismatch", math.inf, f"they lack {listing(gone, 3)}"), []
        types = {spec.name: spec.dtype for spec in new.model.outputs}
        for spec in old.model.outputs:
            if (now := types.get(spec.name, spec.dtype)) != spec.dtype and "(" in now + spec.dtype:
                reason = f"'{spec.name}' is {now}, not {spec.dtype}"
                return CheckResult("mismatch", math.inf, reason), []
        flows = self._flow(new), self._flow(old)
        variations = self._plan.variations(self._point)
        searches = [Search(flow, old.rule(), variations, runner) for flow in flows]
        inputs = GateInputs(self._context, self._point, self._open, flows, searches)
        categories = [s for c in (old, new) for s in self._plan.categories(c.model, self._point)]
        want = inputs.answers(extended(old.reference, categories, runner))
        return self._judge(self._checker(want), inputs), inputs.unmoved(want.inputs)

    def _judge(self, checker: OutputChecker, inputs: GateInputs) -> CheckResult:
        if (found := self._compare(checker, inputs)).status == "mismatch":
            return found
        if differing := self._where_nan_is_made(inputs.flows[1]):
            return differing
        if reason := self._unreached(checker, inputs):
            return CheckResult("unverified", found.error, reason)
        # What alone leaves a row unverified, equal graphs have settled by now.
        settled = found.reason == checker.unverified_reason()
        return replace(found, status="ok", reason="") if settled else found

    def _checker(self, want: Reference) -> OutputChecker:
        checker = self._old.checker(replace(want, random=want.random & self._new.reference.random))
        # Both ran on one runtime, so neither quantized weights nor a NaN excuse anything.
        levels = checker.kinds.levels if self._old.model.precision == "int8" else frozenset()
        kinds = replace(checker.kinds, levels=levels, weight_only=frozenset())
        return replace(checker, kinds=kinds, coverage=replace(checker.coverage, nan_source=""))

    def _compare(self, checker: OutputChecker, inputs: GateInputs) -> CheckResult:
        own, sets, got = self._new.reference, checker.reference.inputs, []
        known = dict(zip(map(id, own.inputs), own.outputs, strict=True))
        for feeds in sets:
            try:
                got += [known.get(id(feeds)) or self._context.reference.run(own.file, [feeds])[0]]
            except WorkerError as error:
                reason = f"{inputs.describe(feeds, sets[0])}only the old one runs: {error}"
                return CheckResult("mismatch", math.inf, reason)
        if (found := checker(got)).status == "mismatch":
            for each, outputs, feeds in zip(checker.by_set(), got, sets, strict=True):
                if (alone := each([outputs])).status == "mismatch":
                    return replace(alone, reason=inputs.describe(feeds, sets[0]) + alone.reason)
        return found

    def _where_nan_is_made(self, flow: Dataflow) -> CheckResult | None:
        """Inputs that avoid a NaN leave out half the numbers, on which much else may differ."""
        runner, sets = self._context.reference, self._plan.outside_domains(self._point)
        try:
            for feeds in sets:
                (want,), (got,) = (
                    runner.run(case.reference.file, [feeds]) for case in (self._old, self._new)
                )
                for name, right in want.items():
                    if is_float(right) and got[name].shape == right.shape:
                        got[name] = np.where(np.isfinite(right), got[name], right)
                checker = self._checker(Reference([feeds], [want], self._old.reference.random))
                if (found := checker([got])).status != "mismatch":
                    continue
                clean = want.keys() - behind_nan(flow)
                if checker([want | {name: got[name] for name in clean}]).status == "mismatch":
                    return found
                reason = f"on inputs that make NaN inside the old graph, {found.reason}"
                return CheckResult("unverified", found.error, f"{reason}; give real --inputs")
        except WorkerError as error:
            logger.info("Ordinary noise did not run: %s", error)
        return None

    def _unreached(self, checker: OutputChecker, inputs: GateInputs) -> str:
        """Why the sets are no evidence for some part in which the graphs differ."""
        want, (new, old) = checker.reference, inputs.flows
        unreached = Unreached(new, old, want.inputs, self._old.rule(), self._context.reference)
        both = zip(inputs.flows, inputs.searches, strict=True)
        untaken = [flow.outermost(search.untaken(want.inputs)) for flow, search in both]
        if branches := unreached.differing_branches(*untaken):
            remedy = "give inputs that do with --inputs, or --freeze what decides it"
            return f"no input took {branches[0]}, and the graphs differ there; {remedy}"
        if flags := [
            name for name in _default_flags(self._old.model) if name not in want.inputs[0]
        ]:
            remedy = "gate each of its values with --freeze"
            return f"'{flags[0]}' picks a branch, and only its default was tried; {remedy}"
        if random := unreached.differing_outputs(sorted(want.random & new.outputs.keys())):
            return f"{listing(random, 3)} is random; set the noise to 0 with --value"
        return dead_reason(unreached.differing_outputs(checker.dead_outputs()), want.outputs)

    def _flow(self, case: ModelWorkload) -> Dataflow:
        """Of a graph that has all the branches that a size could decide."""
        graph = case.main_graph
        for point, kept in ((self._point, self._open), (graph.point, graph.kept)):
            with contextlib.suppress(Error):
                return Dataflow(self._plan.canonical(case.model, point, kept)[0])
        return Dataflow(case.model.unfixed())
