"""The reference: what the user's own model computes, unoptimized."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from shapebench.arrays import Arrays
from shapebench.check.equivalence import FP32, difference
from shapebench.check.runner import ModelRunner
from shapebench.errors import Error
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


@dataclass(frozen=True, kw_only=True)
class ReferenceRun(Reference):
    file: ModelFile
    """What gave them, and can give more."""
    numbers: Sequence[int]
    """Of each set, among those that were offered."""


class ReferenceFailed(Error):
    def __init__(self, backend: str, error: WorkerError) -> None:
        self.reason, self.in_running = str(error), isinstance(error.request, Compute)
        if error.kind == "usage":
            super().__init__(self.reason)
        elif self.in_running:
            cause = f"the model does not run on these inputs ({backend})"
            remedy = "Check the sizes, or give valid inputs with --value or --inputs."
            super().__init__(cause, self.reason, remedy)
        else:
            cause = f"{backend} cannot load the model"
            remedy = (
                "Without a reference no output can be checked. --reference names another backend."
            )
            super().__init__(cause, self.reason, remedy)


def run_reference(
    runner: ModelRunner,
    file: ModelFile,
    required: Sequence[Arrays],
    optional: Sequence[Arrays] = (),
    may_be_random: bool = False,
) -> ReferenceRun:
    """An `optional` set that the model cannot take is left out."""
    try:
        outputs = dict(enumerate(runner.run(file, required)))
        again = runner.run(file, required[:1])[0] if may_be_random else {}
    except WorkerError as error:
        raise ReferenceFailed(runner.backend.name, error) from error
    for number, feeds in enumerate(optional, len(required)):
        try:
            (outputs[number],) = runner.run(file, [feeds])
        except WorkerError:
            continue
    offered = [*required, *optional]
    inputs, random = [offered[number] for number in outputs], _disagreeing(again, outputs[0])
    return ReferenceRun(inputs, list(outputs.values()), random, file=file, numbers=list(outputs))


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
