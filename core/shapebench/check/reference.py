"""The reference: what the user's own model computes, unoptimized."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from shapebench import shell
from shapebench.arrays import Arrays
from shapebench.check.equivalence import FP32, difference
from shapebench.check.runner import ModelRunner
from shapebench.errors import Error, listing
from shapebench.inputs.model import ModelFile
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.workload import WorkloadData
from shapebench.workers.client import WorkerError
from shapebench.workers.messages import Compute


@dataclass(frozen=True)
class Reference:
    """Input sets, and the right outputs for each."""

    inputs: Sequence[Arrays]
    outputs: Sequence[Arrays]
    random: frozenset[str] = frozenset()
    """Outputs on which the model disagrees with itself."""

    def __add__(self, more: "Reference") -> "Reference":
        return Reference([*self.inputs, *more.inputs], [*self.outputs, *more.outputs], self.random)


@dataclass(frozen=True, kw_only=True)
class ReferenceRun(Reference):
    file: ModelFile
    """What gave them, and can give more."""


class ReferenceFailed(Error):
    def __init__(self, backend: str, error: WorkerError, inputs: Sequence[str] = ()) -> None:
        self._backend, self._error = backend, error
        self.remedy = _remedy(inputs)
        self.reason, self.in_running = str(error), isinstance(error.request, Compute)
        self.lacks_operator = "is not a registered function/op" in self.reason
        self.bad_library = bool(re.search("Failed to load library|RegisterCustomOps", self.reason))
        self.timed_out = error.kind == "timeout"
        if error.kind == "usage":
            super().__init__(self.reason)
        elif self.bad_library:
            remedy = "--op-library takes a shared library of operators, built for this machine."
            super().__init__(f"{backend} cannot load a library", self.reason, remedy)
        elif self.in_running:
            cause = f"the model does not run on these inputs ({backend})"
            super().__init__(cause, self.reason, self.remedy)
        else:
            cause = f"{backend} cannot load the model"
            remedy = "Without a reference no output can be checked. " + (
                "--op-library loads custom operators."
                if self.lacks_operator
                else "--reference names another backend."
            )
            super().__init__(cause, self.reason, remedy)

    def blaming(self, inputs: Sequence[str]) -> "ReferenceFailed":
        return ReferenceFailed(self._backend, self._error, inputs)


def _remedy(inputs: Sequence[str]) -> str:
    if not inputs:
        return "Check the sizes, or give valid inputs with --value or --inputs."
    names, flag = listing((f"'{name}'" for name in inputs), 4), shell.quote(f"{inputs[0]}=VALUES")
    return f"Check the sizes, or give valid values of {names} with --value {flag} or --inputs."


def run_reference(
    runner: ModelRunner,
    file: ModelFile,
    required: Sequence[Arrays],
    optional: Sequence[Arrays] = (),
    may_be_random: bool = False,
) -> ReferenceRun:
    """An `optional` set that the model cannot take is left out."""
    try:
        outputs = runner.run(file, required)
        again = runner.run(file, required[:1])[0] if may_be_random else {}
    except WorkerError as error:
        raise ReferenceFailed(runner.backend.name, error) from error
    run = ReferenceRun(required, outputs, _disagreeing(again, outputs[0]), file=file)
    return extended(run, optional, runner)


def extended(run: ReferenceRun, sets: Iterable[Arrays], runner: ModelRunner) -> ReferenceRun:
    """With those of the sets that the model takes."""
    for feeds in sets:
        with contextlib.suppress(WorkerError):
            outputs = [*run.outputs, *runner.run(run.file, [feeds])]
            run = replace(run, inputs=[*run.inputs, feeds], outputs=outputs)
    return run


def first_that_runs(
    runner: ModelRunner, requests: Iterable[tuple[InputShapes, Arrays]], beside: ReferenceRun
) -> tuple[InputShapes, Reference] | None:
    """The first request that the same model takes, with its answer."""
    for point, feeds in requests:
        try:
            return point, Reference([feeds], runner.run(beside.file, [feeds]), beside.random)
        except WorkerError:
            continue
    return None


def with_expected(reference: Reference, workload: WorkloadData) -> Reference:
    """Outputs that came with the inputs take the place of computed ones."""
    outputs = list(reference.outputs)
    for place, sample in enumerate(workload.checks):
        outputs[place] = {name: sample.expected.get(name, a) for name, a in outputs[place].items()}
    return replace(reference, outputs=outputs)


def _disagreeing(first: Arrays, second: Arrays) -> frozenset[str]:
    return frozenset(
        name
        for name, array in first.items()
        if difference(name, array, second[name], FP32).error > 0
    )
