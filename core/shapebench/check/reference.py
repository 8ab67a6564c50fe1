"""The reference: what the user's own model computes, unoptimized."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shapebench.arrays import Arrays
from shapebench.backend import BuildJob, Resources, TensorSpec
from shapebench.backends import registry
from shapebench.check.equivalence import FP32, difference
from shapebench.errors import Error
from shapebench.inputs.signature import InputShapes
from shapebench.inputs.workload import WorkloadData
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import WorkerPool

UNOPTIMIZED = "onnxruntime:aot=false,optimize=none"


class ModelRunner:
    """Runs ONNX files as they are, one after another, in one worker.

    Make it early: the worker imports its runtime while the caller goes on.
    """

    def __init__(self, pool: WorkerPool, backend: str = UNOPTIMIZED, threads: int = 1) -> None:
        self.choice = registry.choose(backend)
        self.pool, self._threads = pool, threads
        self._worker = pool.start(self.choice, threads)
        self._worker.send("describe")
        self._job: BuildJob | None = None
        self._builds: list[Path] = []

    def open(
        self,
        model: Path,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        ranges: Mapping[str, tuple[tuple[int, ...], tuple[int, ...]]] = {},
    ) -> None:
        """Start loading a model in place of the last one. `run` reports a failure to."""
        resources = Resources(self._threads)
        self._job = BuildJob(model.absolute(), tuple(inputs), tuple(outputs), resources, ranges)
        self._load()

    def run(self, sets: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each input set. Raises `WorkerError`."""
        if self._worker.ended:
            self._load()
        try:
            return self.pool.compute(self._worker, sets)
        finally:
            while len(self._builds) > 1:  # Only now is the worker surely done with them.
                shutil.rmtree(self._builds.pop(0), ignore_errors=True)

    def close(self) -> None:
        """Free its memory. It starts again if it is needed after all."""
        self.pool.stop(self._worker)

    def _load(self) -> None:
        if self._worker.ended:
            self._worker = self.pool.start(self.choice, self._threads)
        self._builds.append(folder := self.pool.folder("reference"))
        self._worker.send("unload")
        self._worker.send("build", job=self._job, out=folder)
        self._worker.send("load", artifact=folder)


@dataclass(frozen=True)
class Reference:
    """Input sets, and the right outputs for each."""

    inputs: Sequence[Arrays]
    outputs: Sequence[Arrays]
    random: frozenset[str] = field(default_factory=frozenset)
    """Outputs on which the model disagrees with itself."""


def run_reference(
    runner: ModelRunner,
    required: Sequence[Arrays],
    optional: Iterable[Arrays] = (),
    may_be_random: bool = False,
) -> Reference:
    """Run the open model. An `optional` set that it cannot take is left out."""
    try:
        inputs, outputs = list(required), runner.run(required)
        again = runner.run(required[:1])[0] if may_be_random else {}
    except WorkerError as error:
        raise _refusal(runner, error) from error
    for feeds in optional:
        try:
            outputs += runner.run([feeds])
        except WorkerError:
            continue
        inputs.append(feeds)
    return Reference(inputs, outputs, _disagreeing(again, outputs[0]))


def first_that_runs(
    runner: ModelRunner, requests: Iterable[tuple[InputShapes, Arrays]], beside: Reference
) -> tuple[InputShapes, Reference] | None:
    """The first request that the open model takes, with its answer."""
    for point, feeds in requests:
        try:
            return point, Reference([feeds], runner.run([feeds]), beside.random)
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


def _refusal(runner: ModelRunner, error: WorkerError) -> Error:
    if error.kind == "usage":
        return Error(str(error))
    name = runner.choice.name
    if error.op == "compute":
        remedy = "Check the sizes, or give valid inputs with --value or --inputs."
        return Error(f"the model does not run on these inputs ({name})", str(error), remedy)
    remedy = "Without a reference no output can be checked. --reference names another backend."
    return Error(f"{name} cannot load the model", str(error), remedy)
