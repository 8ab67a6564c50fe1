"""A row's status, from its outputs and the reference's."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from shapebench.arithmetic import symbols_in
from shapebench.arrays import Array, Arrays
from shapebench.backend import TensorSpec
from shapebench.check.equivalence import Difference, Tolerance, compare, difference, worst
from shapebench.check.reference import Reference
from shapebench.errors import listing

MOST_DETECTIONS = 2000


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "mismatch", "unverified"]
    error: float
    reason: str = ""


def overall(
    results: Iterable[CheckResult], elsewhere: Mapping[str, CheckResult] = {}
) -> CheckResult:
    """The worst of a row's checks. At other shapes, which are named, only a mismatch counts."""
    wrong = (
        replace(found, reason=f"at {shape}, {found.reason}")
        for shape, found in elsewhere.items()
        if found.status == "mismatch"
    )
    order = ["ok", "unverified", "mismatch"]
    return max([*results, *wrong], key=lambda each: (order.index(each.status), each.error))


@dataclass(frozen=True)
class OutputChecker:
    reference: Reference
    rule: Tolerance
    detections: Mapping[str, int] = field(default_factory=dict)
    """For the outputs that non-maximum suppression selects, the axis that lists them."""

    def __call__(self, outputs: Sequence[Arrays]) -> CheckResult:
        pairs = [
            (got, self._steady(want))
            for got, want in zip(outputs, self.reference.outputs, strict=True)
        ]
        found = worst(compare(got, want, self.rule) for got, want in pairs)
        if found.error <= self.rule.limit:
            doubt = self.unverified_reason()
            return CheckResult("unverified" if doubt else "ok", found.error, doubt)
        reordered = worst(self._in_any_order(got, want) for got, want in pairs)
        if reordered.error <= self.rule.limit:
            return CheckResult(
                "unverified", reordered.error, "its detections come in another order"
            )
        return CheckResult("mismatch", found.error, found.explain(self.rule))

    def by_set(self) -> list["OutputChecker"]:
        """A checker for each input set."""
        whole = self.reference
        return [
            replace(self, reference=Reference([feeds], [outputs], whole.random))
            for feeds, outputs in zip(whole.inputs, whole.outputs, strict=True)
        ]

    def _steady(self, outputs: Arrays) -> Arrays:
        return {name: a for name, a in outputs.items() if name not in self.reference.random}

    def unverified_reason(self) -> str:
        """Why agreeing with the reference proves nothing, if it does not."""
        inputs, sets = self.reference.inputs, self.reference.outputs
        if self.reference.random:
            return f"{listing(sorted(self.reference.random), 3)} is random, and cannot be checked"
        if self.detections and not any(s[name].size for s in sets for name in self.detections):
            return "the model detects nothing in these inputs; give real ones with --inputs"
        inputs_vary = any(
            not np.array_equal(array, feeds[name])
            for feeds in inputs[1:]
            for name, array in inputs[0].items()
        )
        if not any(self._tells([s[name] for s in sets], inputs_vary) for name in sets[0]):
            return "the outputs barely depend on these inputs; give real ones with --inputs"
        return ""

    def _tells(self, results: Sequence[Array], inputs_vary: bool) -> bool:
        """Whether zeros, or an answer to other inputs, would be caught at this output."""

        def passes(got: Array, want: Array) -> bool:
            return difference("", got, want, self.rule).error <= self.rule.limit

        if all(passes(np.zeros_like(array), array) for array in results):
            return False
        pairs = itertools.permutations(results, 2)
        return not inputs_vary or not all(passes(got, want) for got, want in pairs)

    def _in_any_order(self, got: Arrays, want: Arrays) -> Difference:
        """Near ties may sort either way. Pair each detection with the closest one not yet taken."""
        axes = {name: axis for name, axis in self.detections.items() if name in want}
        counts = {want[name].shape[axis] for name, axis in axes.items()}
        alike = all(got[name].shape == want[name].shape for name in axes)
        if not alike or len(counts) != 1 or not 1 < (count := min(counts)) <= MOST_DETECTIONS:
            return compare(got, want, self.rule)

        def table(outputs: Arrays) -> Array:
            columns = [np.moveaxis(outputs[n], a, 0).reshape(count, -1) for n, a in axes.items()]
            return np.concatenate(columns, axis=1, dtype=float)

        ours, taken, order = table(got), np.zeros(count, bool), []
        for row in table(want):
            order.append(int(np.argmin(np.where(taken, np.inf, abs(ours - row).sum(axis=1)))))
            taken[order[-1]] = True
        if not taken.all():
            return compare(got, want, self.rule)
        moved = {name: np.take(got[name], order, axis) for name, axis in axes.items()}
        return compare(got | moved, want, self.rule)


def detection_axes(
    blocking: Collection[str], inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> dict[str, int]:
    """In a graph with non-maximum suppression, each output's one axis that no input settles."""
    if "NonMaxSuppression" not in blocking:
        return {}
    known = {dim for spec in inputs for dim in spec.shape or ()}

    def is_open(dim: int | str | None) -> bool:
        return dim is None or (isinstance(dim, str) and not known >= set(symbols_in(dim) or [dim]))

    axes = {s.name: [a for a, dim in enumerate(s.shape or ()) if is_open(dim)] for s in outputs}
    return {name: found[0] for name, found in axes.items() if len(found) == 1}
