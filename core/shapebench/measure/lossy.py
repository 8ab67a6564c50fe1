"""Running lossy rows on the user's samples, beside the original."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shapebench.arrays import Arrays
from shapebench.check.original import run_original_on
from shapebench.experiment.cases import ModelWorkload
from shapebench.experiment.context import RunContext
from shapebench.experiment.precision import fitting, samples_of, split_samples
from shapebench.experiment.rows import BuiltRow
from shapebench.workers.client import WorkerError


@dataclass(frozen=True)
class LossyOutputs:
    row: str
    inputs: Sequence[Arrays]
    want: Sequence[Arrays]
    got: Sequence[Arrays] | WorkerError


def lossy_outputs(
    rows: Sequence[BuiltRow], original: ModelWorkload, context: RunContext
) -> Iterator[LossyOutputs]:
    """Of the lossy ones among the rows of one workload, each in a fresh worker."""
    if not (lossy := [row for row in rows if row.spec.lossy and row.runs]):
        return
    context.progress("Finding what lossy rows lose")
    sets, want = _samples(lossy, original, context)
    feed_back, threads = original.workload.feed_back, original.resources.threads
    for row in lossy:
        backend, folder = row.spec.backend.spec, row.require_artifact().folder
        try:
            got = context.pool.run_artifact(backend, folder, threads, sets, feed_back)
        except WorkerError as error:
            yield LossyOutputs(row.id, sets, want, error)
        else:
            yield LossyOutputs(row.id, sets, want, got)


def _samples(
    lossy: Sequence[BuiltRow], original: ModelWorkload, context: RunContext
) -> tuple[Sequence[Arrays], Sequence[Arrays]]:
    """With the original's outputs. In a stream, what a row loses may add up."""
    if original.stream and original.stream.inputs:
        return original.stream.inputs, original.stream.outputs
    models = (row.spec.case.model for row in lossy)
    calibrated = any(model.converted and model.variant == "int8" for model in models)
    sets = fitting(split_samples(original)[1] if calibrated else samples_of(original), original)
    return sets, run_original_on(context.reference, original.model, original.workload, sets).outputs
