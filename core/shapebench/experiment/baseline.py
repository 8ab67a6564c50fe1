"""Whether a new model computes what the old one did. A bad export agrees with itself."""

from collections.abc import Sequence

from shapebench.check.checker import CheckResult
from shapebench.check.reference import Reference
from shapebench.errors import listing
from shapebench.experiment.cases import ModelWorkload, subject_cases


def compare_outputs(cases: Sequence[ModelWorkload]) -> dict[str, CheckResult]:
    """For each workload, as `model/workload`."""
    news, olds = subject_cases(cases), (case for case in cases if case.model.role == "baseline")
    return {f"{news[old.id].model.label}/{old.id}": _compare(news[old.id], old) for old in olds}


def _compare(new: ModelWorkload, old: ModelWorkload) -> CheckResult:
    want, got = old.reference, new.reference
    if gone := [name for name in want.outputs[0] if name not in got.outputs[0]]:
        return CheckResult("mismatch", float("inf"), f"the new one lacks {listing(gone, 3)}")
    answers = dict(zip(got.numbers, got.outputs, strict=True))
    if not set(want.numbers) <= set(answers):
        return CheckResult("mismatch", float("inf"), "it fails on inputs that the old one takes")
    steady = Reference(want.inputs, want.outputs, want.random & got.random)
    return old.checker(steady)([answers[number] for number in want.numbers])
