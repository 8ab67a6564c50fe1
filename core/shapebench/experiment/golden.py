"""Saving the checked inputs and the reference's outputs, for a later `--inputs`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shapebench.config.keywords import File
from shapebench.errors import Error
from shapebench.experiment.cases import ModelWorkload, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.files import check_unread, check_writable
from shapebench.inputs.data import write_sets


@dataclass(frozen=True)
class GoldenSet:
    """Where it goes. One file may take both parts."""

    inputs: Path | None = None
    outputs: Path | None = None

    @staticmethod
    def parse(inputs: File | None, outputs: File | None) -> "GoldenSet":
        return GoldenSet(*(Path(file) if file else None for file in (inputs, outputs)))

    def check(self, context: RunContext) -> None:
        """Before the long work, rather than after it."""
        given, traffic = context.config.inputs, context.plan.traffic
        for path in filter(None, (self.inputs, self.outputs)):
            check_writable(path)
            models = (file for model in context.models for file in model.files)
            check_unread(path, [*models, *given.data, given.log])
            if len(traffic) > 1 or not traffic[0].fixed:
                cause = "a golden set has one shape, not a sweep or a mix"
                raise Error(cause, "Save one at a time.")

    def save(self, cases: Sequence[ModelWorkload]) -> None:
        """Random outputs would fail every later check, and are left out."""
        right = next(iter(subject_cases(cases).values())).reference
        steady = [{n: a for n, a in s.items() if n not in right.random} for s in right.outputs]
        if self.inputs and self.outputs and self.inputs.resolve() == self.outputs.resolve():
            write_sets(self.inputs, [o | i for i, o in zip(right.inputs, steady, strict=True)])
            return
        for path, sets in ((self.inputs, right.inputs), (self.outputs, steady)):
            if path:
                write_sets(path, sets)
