"""The suite for a backend that lowers operators itself."""

import fnmatch
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import onnx
import onnx_ir as ir
import pytest

from shapebench.backend import Unsupported
from shapebench.testing.cases import NodeCase, node_cases
from shapebench.testing.harness import Harness, Suite

_DYNAMIC = "dynamic_"
_MOST_IN_A_GRAPH = 16
"""Or one build of a large operator's cases could run out of time on a slow machine."""


@dataclass(frozen=True)
class _Trial:
    """A case, as the backend gets it."""

    name: str
    case: NodeCase
    model: onnx.ModelProto
    ranges: Mapping[str, Any]

    def opened(self) -> "_Trial | None":
        """With open sizes in its first input, and in those that have the same shape."""
        model, inputs = ir.from_proto(self.model), self.case.inputs
        first = next((inputs[value.name or ""].shape for value in model.graph.inputs), ())
        if max(first, default=0) < 2:
            return None
        for value in (value for node in model.graph.all_nodes() for value in node.outputs):
            value.shape = value.shape and ir.Shape([None] * len(value.shape))
        alike = [value for value in model.graph.inputs if inputs[value.name or ""].shape == first]
        for value in alike:
            value.shape = ir.Shape(
                [f"{self.name}_{i}" if n > 1 else n for i, n in enumerate(first)]
            )
        span = tuple(min(n, 1) for n in first), tuple(n + (n > 1) for n in first)
        ranges = {value.name or "": span for value in alike}
        return _Trial(_DYNAMIC + self.name, self.case, ir.to_proto(model), ranges)


def _check(harness: Harness, trials: Sequence[_Trial]) -> None:
    """Side by side in one graph, as most of a small build's time is spent whatever it holds."""
    prefixes = [f"{number}/" * (len(trials) > 1) for number in range(len(trials))]
    pairs = list(zip(prefixes, trials, strict=True))
    model, *others = (onnx.compose.add_prefix(trial.model, prefix) for prefix, trial in pairs)
    for other in others:
        model.graph.MergeFrom(other.graph)
    ranges = {prefix + name: span for prefix, each in pairs for name, span in each.ranges.items()}
    artifact = harness.build_suited(ir.from_proto(model), ranges=ranges)
    if not harness.runs:
        return
    feeds = {prefix + name: x for prefix, each in pairs for name, x in each.case.inputs.items()}
    (outputs,) = harness.run(artifact, [feeds])
    for prefix, trial in pairs:
        trial.case.check({name: outputs[prefix + name] for name in trial.case.outputs})


def _refusals(harness: Harness, trials: Sequence[_Trial]) -> Iterator[tuple[str, str | None]]:
    """For each name, why it was declined. What fails together is tried again in halves."""
    try:
        _check(harness, trials)
    except Exception as error:
        if len(trials) > 1:
            halves = trials[: len(trials) // 2], trials[len(trials) // 2 :]
            alone = [each for half in halves for each in _refusals(harness, half)]
            if not any(said for _, said in alone):
                error.add_note("Each case is right by itself, but not all in one graph.")
                raise
            yield from alone
        elif isinstance(error, Unsupported):
            yield trials[0].name, str(error) or "declined"
        else:
            error.add_note(f"The case is {trials[0].name}.")
            raise
    else:
        yield from ((trial.name, None) for trial in trials)


class Operators(Suite):
    """Each case of each operator is right or declined, and not all of them are declined."""

    operators: ClassVar[Collection[str]]
    declined_cases: ClassVar[Collection[str] | Mapping[str, Collection[str]] | None] = None
    """Exactly the cases that it declines, by names in which `*` is any text. None: any may be.

    As a mapping, the names are under their reasons, which must be part of the refusal. An
    operator's own name stands for all of its cases."""
    dynamic: ClassVar[bool] = False
    """Try each case that is taken with open sizes too, under its name after `dynamic_`."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "operator" in metafunc.fixturenames:
            metafunc.parametrize("operator", sorted(self.operators))

    def test_onnx_node_cases(self, harness: Harness, operator: str) -> None:
        cases = node_cases(operator)
        refusals = self._try(harness, operator)
        print(*(f"{name}: {said or 'right'}" for name, said in refusals.items()), sep="\n")
        is_whole = all(refusals[case.name] for case in cases)
        assert not is_whole or operator in self._reasons(), f"no case of {operator} was taken"
        if self.declined_cases is None:
            return
        unlisted, taken = [], []
        for name, said in refusals.items():
            reasons = self._listed(operator, name)
            if said and not any(reason in said for reason in reasons):
                unlisted.append(f"{name}: {said}")
            elif reasons and not said:
                taken.append(name)
        assert not unlisted, f"declined, but not listed: {'; '.join(unlisted)}"
        assert not taken, f"listed as declined, but taken: {', '.join(sorted(taken))}"

    def test_each_listed_decline_names_a_case(self) -> None:
        if self.declined_cases is None:
            pytest.skip("it lists no declines")
        names = [case.name for operator in self.operators for case in node_cases(operator)]
        names += [*(_DYNAMIC + name for name in names if self.dynamic), *self.operators]
        unknown = [each for each in self._reasons() if not fnmatch.filter(names, each)]
        assert not unknown, f"its operators have no such cases: {', '.join(unknown)}"

    def _reasons(self) -> dict[str, list[str]]:
        """By pattern."""
        listed, found = self.declined_cases or (), defaultdict(list)
        for reason, patterns in (listed if isinstance(listed, Mapping) else {"": listed}).items():
            for pattern in patterns:
                found[pattern].append(reason)
        return found

    def _listed(self, operator: str, name: str) -> list[str]:
        matching = (
            reasons
            for pattern, reasons in self._reasons().items()
            if pattern == operator or fnmatch.fnmatchcase(name, pattern)
        )
        return [reason for reasons in matching for reason in reasons]

    def _try(self, harness: Harness, operator: str) -> dict[str, str | None]:
        """For each form of each case, why it was declined."""
        refusals: dict[str, str | None] = {}

        def try_all(trials: Sequence[_Trial]) -> None:
            together = defaultdict[object, list[_Trial]](list)
            for each in trials:
                is_due = self.declined_cases is not None and not self._listed(operator, each.name)
                together[str(each.model.opset_import) if is_due else each.name].append(each)
            for group in together.values():
                for start in range(0, len(group), _MOST_IN_A_GRAPH):
                    refusals.update(_refusals(harness, group[start : start + _MOST_IN_A_GRAPH]))

        static = []
        for case in node_cases(operator):
            try:
                model = ir.to_proto(case.suited(harness.runtime.opsets))
                static.append(_Trial(case.name, case, model, {}))
            except Unsupported as reason:
                refusals[case.name] = str(reason)
        try_all(static)
        if self.dynamic:
            try_all([*filter(None, (each.opened() for each in static if not refusals[each.name]))])
        return refusals
