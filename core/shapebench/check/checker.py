"""A row's status, from its outputs and the reference's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.check.coverage import Coverage
from shapebench.check.equivalence import QUANTIZED, Difference, Tolerance, compare, is_float, worst
from shapebench.check.kinds import OutputKinds
from shapebench.check.liveness import is_tracked
from shapebench.check.reference import Reference
from shapebench.check.sensitivity import Sensitivity
from shapebench.check.ties import Excused, NearTies
from shapebench.containers import KEYS
from shapebench.errors import listing

MOST_DETECTIONS = 2000


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "mismatch", "unverified"]
    error: float
    reason: str = ""
    rule: Tolerance | None = None
    """If it needed another than the checker's own."""
    remarks: tuple[str, ...] = ()
    agreement: float | None = None
    kl: float | None = None
    """With `agreement`, of a generator's tokens against the original's."""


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
    every = [*results, *wrong]
    found = max(every, key=lambda each: (order.index(each.status), each.error))
    return replace(found, remarks=tuple(dict.fromkeys(r for each in every for r in each.remarks)))


@dataclass(frozen=True)
class OutputChecker:
    reference: Reference
    rule: Tolerance
    kinds: OutputKinds = field(default_factory=OutputKinds)
    coverage: Coverage = field(default_factory=Coverage)
    ties: NearTies | None = None
    sensitivity: Sensitivity | None = None
    lacking: str = ""
    """What the sets are known not to show."""

    def __call__(self, outputs: Sequence[Arrays]) -> CheckResult:
        # A row that gives the tensor behind a ZipMap has no keys to be wrong about.
        pairs = zip(outputs, self.reference.outputs, strict=True)
        outputs = [{n: want[n] for n in want if n.endswith(KEYS)} | got for got, want in pairs]
        try:
            found = self._check(outputs)
            if found.status == "mismatch" and self.kinds.weight_only:
                found = self._as_quantized(outputs) or found
            if found.status == "mismatch" and self.coverage.nan_source:
                found = self._apart_from_nan(outputs, found)
        finally:
            for each in (self.ties, self.sensitivity):
                if each:
                    each.close()
        untaken = [f"No input took {each}, so it is unchecked." for each in self.coverage.untaken]
        return replace(found, remarks=(*found.remarks, *untaken))

    def by_set(self) -> list["OutputChecker"]:
        """A checker for each input set."""
        whole = self.reference
        return [
            replace(self, reference=Reference([feeds], [outputs], whole.random))
            for feeds, outputs in zip(whole.inputs, whole.outputs, strict=True)
        ]

    def unverified_reason(self) -> str:
        """Why agreeing with the reference proves nothing, if it does not."""
        if self.lacking:
            return self.lacking
        if self.reference.random:
            return f"{listing(sorted(self.reference.random), 3)} is random, and cannot be checked"
        detections, sets = self.kinds.detections, self.reference.outputs
        if detections and not any(s[name].size for s in sets for name in detections):
            return "the model detects nothing in these inputs; give real ones with --inputs"
        return dead_reason(self.dead_outputs(), sets)

    def dead_outputs(self) -> list[str]:
        numbers = [self._numbers(each, each) for each in self.reference.outputs]
        return self.coverage.dead(replace(self.reference, outputs=numbers), self.rule)

    def _check(self, outputs: Sequence[Arrays]) -> CheckResult:
        sets = zip(self.reference.inputs, outputs, self.reference.outputs, strict=True)
        errors, ties, doubt = [0.0], 0, ""
        for feeds, got, whole in sets:
            want = {name: a for name, a in whole.items() if name not in self.reference.random}
            found = plain = self._compare(got, want)
            if found.error > self.rule.limit and (chaotic := self._chaotic(feeds, got, want)):
                got = got | {name: want[name] for name in chaotic}
                moves = f"the reference's own '{chaotic[0]}' moves as far with the last bits"
                doubt = f"{found.explain(self.rule)}, but {moves} of its inputs"
                errors.append(found.error)
                found = plain = self._compare(got, want)
            if found.error > self.rule.limit and (excused := self._excuse(feeds, got, want)):
                found, ties = self._compare(excused.outputs, want), ties + excused.ties
                doubt = doubt or excused.doubt
            if found.error > self.rule.limit:
                found, doubt = self._in_any_order(got, want), "its detections come in another order"
            if found.error > self.rule.limit:
                pairs = zip(outputs, self.reference.outputs, strict=True)
                plain = plain if ties else worst(self._compare(*pair) for pair in pairs)
                return CheckResult("mismatch", plain.error, plain.explain(self.rule))
            errors.append(found.error)
        only_ties, doubt = bool(ties and not doubt), doubt or self.unverified_reason()
        remark = "Some values differ, but only at near ties or rounding edges of the reference."
        status: Literal["ok", "unverified"] = "unverified" if doubt else "ok"
        return CheckResult(status, max(errors), doubt, remarks=(remark,) * only_ties)

    def _compare(self, got: Arrays, want: Arrays) -> Difference:
        steady = {name: a for name, a in want.items() if name not in self.reference.random}
        got = got | {n: _flushed(got[n], want[n]) for n in self.kinds.logarithms & steady.keys()}
        return compare(self._numbers(got, want), self._numbers(steady, want), self.rule)

    def _numbers(self, outputs: Arrays, want: Arrays) -> Arrays:
        """The median stands in for the zero point, which would otherwise count as signal."""
        levels = (n for n in self.kinds.levels & outputs.keys() & want.keys() if want[n].size)
        alike = (name for name in levels if outputs[name].dtype == want[name].dtype)
        return outputs | {n: outputs[n].astype(float) - np.median(want[n]) for n in alike}

    def _chaotic(self, feeds: Arrays, got: Arrays, want: Arrays) -> list[str]:
        return self.sensitivity.chaotic(feeds, got, want, self.rule) if self.sensitivity else []

    def _excuse(self, feeds: Arrays, got: Arrays, want: Arrays) -> Excused | None:
        def passes(outputs: Arrays) -> bool:
            return self._compare(outputs, want).error <= self.rule.limit

        quantized = bool(self.kinds.weight_only) or self.rule.name == QUANTIZED.name
        ties = self.ties
        return ties.excuse(feeds, got, want, self.rule, quantized, passes) if ties else None

    def _check_all_but(self, names: frozenset[str], outputs: Sequence[Arrays]) -> CheckResult:
        pairs = zip(outputs, self.reference.outputs, strict=True)
        return self._check([got | {name: want[name] for name in names} for got, want in pairs])

    def _apart_from_nan(self, outputs: Sequence[Arrays], found: CheckResult) -> CheckResult:
        others = self._check_all_but(self.coverage.behind_nan, outputs)
        if others.status == "mismatch":
            return others
        why = f"made-up inputs cause NaN at {self.coverage.nan_source}"
        reason = f"{found.reason}, but {why}, which runtimes treat differently"
        return replace(found, status="unverified", reason=f"{reason}; give real ones with --inputs")

    def _as_quantized(self, outputs: Sequence[Arrays]) -> CheckResult | None:
        """The outputs behind quantized weights by the quantized rule, and the others as before."""
        loose, wanted = self.kinds.weight_only, self.reference.outputs
        others = self._check_all_but(loose, outputs)
        if others.status == "mismatch":
            return others
        tracked = frozenset(
            name
            for name in loose
            if is_tracked([s[name] for s in outputs], [s[name] for s in wanted], QUANTIZED)
        )
        coverage = replace(self.coverage, tracked=tracked)
        found = replace(self, rule=QUANTIZED, coverage=coverage)._check(outputs)
        remark = "Judged by the quantized rule: a runtime may quantize what it multiplies"
        remarks = (*found.remarks, f"{remark} quantized weights with.")
        return (
            None if found.status == "mismatch" else replace(found, rule=QUANTIZED, remarks=remarks)
        )

    def _in_any_order(self, got: Arrays, want: Arrays) -> Difference:
        """Near ties may sort either way. Pair each detection with the closest one not yet taken."""
        axes = {name: axis for name, axis in self.kinds.detections.items() if name in want}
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


def _flushed(got: Array, want: Array) -> Array:
    """A logarithm, with -inf where the reference has it and `got` is that of a subnormal number."""
    if got.shape != want.shape or got.dtype != want.dtype or got.dtype.kind != "f":
        return got
    kind = np.finfo(np.result_type(got.dtype, np.float32))  # CPUs compute nothing narrower.
    low, high = np.log(np.array([kind.smallest_subnormal, kind.smallest_normal], float))
    return np.where((want == -np.inf) & (low - 1e-3 <= got) & (got <= high + 1e-3), want, got)


def dead_reason(dead: Sequence[str], sets: Sequence[Arrays]) -> str:
    if not dead:
        return ""
    names, several = listing((f"'{name}'" for name in dead), 3), len(dead) > 1
    results = [each[name] for each in sets for name in dead]
    if all(is_float(array) and array.size and np.isnan(array).all() for array in results):
        seen = f"{'are' if several else 'is'} NaN on all inputs tried"
    else:
        seen = f"barely depend{'' if several else 's'} on the inputs tried"
    return f"{names} {seen}; give real ones with --inputs"
