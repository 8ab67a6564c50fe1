"""Rows at a lower precision: converting the model, and finding what each such row loses."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from shapebench.arrays import Arrays
from shapebench.check.original import run_original
from shapebench.check.quality import Loss, QualityThresholds
from shapebench.errors import Error, suggest
from shapebench.graph import precision, properties
from shapebench.graph.canonical import FixSettings
from shapebench.inputs.options import File
from shapebench.inputs.plan import LoadedModel
from shapebench.inputs.samples import MOST_BYTES, Sample
from shapebench.inputs.source import Source, find
from shapebench.limits import Limits
from shapebench.measure.rows import Entry, Heat
from shapebench.results.document import Precision, Quality, Result
from shapebench.tasks.steps.lineup import Case, Lineup
from shapebench.workers.client import WorkerError

MOST_CALIBRATION = 32
ENOUGH_TO_SPLIT, EVERY = 16, 4
"""With this many samples, those that calibrate, one in every few, take no part in judging."""

Variants = str | Sequence[str] | Mapping[str, File] | None


def read_precisions(typed: str | Sequence[str] | None) -> list[str]:
    """Those to convert to. The model as it is always has its rows."""
    texts = [typed] if isinstance(typed, str) else typed or ()
    names = [word.strip().lower() for text in texts for word in text.split(",") if word.strip()]
    for name in names:
        if name == "bf16":
            raise Error("bf16 is a backend's own option", "Add -b openvino:precision=bf16.")
        if name not in get_args(Precision):
            raise Error(f"--precision does not know '{name}'", suggest(name, get_args(Precision)))
    return [name for name in dict.fromkeys(names) if name != "fp32"]


def read_variants(typed: Variants) -> dict[str, File]:
    if isinstance(typed, Mapping):
        return dict(typed)
    variants: dict[str, File] = {}
    for text in [typed] if isinstance(typed, str) else typed or ():
        name, _, file = (part.strip() for part in text.partition("="))
        if not (name and file) or name in variants:
            fault = "repeats a name" if name in variants else "needs a name and a file"
            raise Error(f"--variant {text} {fault}", "Write it as in --variant small=other.onnx.")
        variants[name] = file
    return variants


def open_variant(of: Source, name: str, file: File, limits: Limits) -> LoadedModel:
    source = dataclasses.replace(find(file), label=f"{of.label}+{name}")
    return dataclasses.replace(LoadedModel.open(source, limits), variant=name)


def add_converted(lineup: Lineup, name: str) -> None:
    """Convert the model once, for every backend. Raises `Error` if that cannot be done."""
    subject, shop = lineup.subjects[0], lineup.workshop
    if (own := properties.precision(subject.model)) != "fp32":
        raise Error(f"{subject.source.label} is already {own}", "Convert its fp32 original.")
    if any(other.variant == name for other in lineup.subjects):
        raise Error(f"--variant {name} has the name of a --precision", "Give it another.")
    shop.progress(f"Converting {subject.source.label} to {name}")
    cases, out = [each[0] for each in lineup.cases], shop.pool.folder("converted") / "model.onnx"
    too_old = name == "int8" and properties.opset(subject.model) < precision.PER_CHANNEL_OPSET
    settings = FixSettings(opset=precision.PER_CHANNEL_OPSET if too_old else None)
    fixed = shop.graph(lineup.blueprint_for_all(), settings).fixed
    try:
        if name == "fp16":
            precision.to_fp16(fixed.path, out)
        else:
            sets = [feeds for case in cases for feeds in _split(case)[0]]
            precision.to_int8(
                fixed.path, out, [{s.name: f[s.name] for s in fixed.inputs} for f in sets]
            )
    except Exception as error:  # The tools raise whatever they meet.
        cause = f"ONNX Runtime cannot convert {subject.source.label} to {name}: {error}"
        raise Error(cause, "Convert it yourself, and add it with --variant.") from error
    source = Source(subject.source.text, out, f"{subject.source.label}+{name}")
    converted = dataclasses.replace(LoadedModel.open(source), variant=name, converted=True)
    if properties.precision(converted.model) != name:
        raise Error(f"{subject.source.label} has nothing that {name} applies to", "Leave it out.")
    lineup.add(converted)
    if name == "int8" and not any(case.workload.traffic.samples for case in cases):
        lineup.warnings.append(
            "int8 was calibrated on generated inputs, so its speed is real but its accuracy is "
            "not. Give real ones with --inputs."
        )
    elif name == "int8" and any(len(_samples(case)) < ENOUGH_TO_SPLIT for case in cases):
        lineup.warnings.append(
            "int8 is judged on the samples that calibrated it, which flatters it. Give "
            f"{ENOUGH_TO_SPLIT} or more."
        )


def add_losses(
    result: Result, lineup: Lineup, heats: Sequence[Heat], standards: QualityThresholds
) -> None:
    rows = {row.id: row for row in result.rows}
    for heat, (original, *_) in zip(heats, lineup.cases, strict=True):
        entries = [entry for entry in heat.entries if entry.lossy and entry.runs and entry.visits]
        for entry, loss in losses(lineup, original, entries, standards):
            if isinstance(loss, WorkerError):
                result.failures.append(f"{entry.id}: it failed on a sample: {loss}")
            else:
                rows[entry.id].quality = Quality(**vars(loss))
                result.failures += (f"{entry.id}: {fault}" for fault in standards.shortfalls(loss))
    _add_unjudged(result, standards)


def losses(
    lineup: Lineup, original: Case, entries: Sequence[Entry], standards: QualityThresholds
) -> Iterator[tuple[Entry, Loss | WorkerError]]:
    """Run each row on the user's samples, beside the original."""
    if not entries:
        return
    lineup.workshop.progress("CheckResult what lossy rows lose")
    calibrated = any(each.converted and each.variant == "int8" for each in lineup.subjects)
    size = max(sum(a.nbytes for a in outputs.values()) for outputs in original.reference.outputs)
    sets = _split(original)[1] if calibrated else _samples(original)
    sets = sets[: max(1, MOST_BYTES // max(1, size))]
    workload = dataclasses.replace(original.workload, checks=[*map(Sample, sets)], spare_checks=())
    want = run_original(lineup.workshop.runner, original.subject, workload).outputs
    for entry in entries:
        try:
            yield entry, standards.loss(_outputs(lineup, entry, sets), want, sets)
        except WorkerError as error:
            yield entry, error


def _add_unjudged(result: Result, standards: QualityThresholds) -> None:
    """A standard that no row was held to must not pass in silence."""
    if standards == QualityThresholds():
        return
    variants = {row.variant or row.precision for row in result.rows if row.lossy}
    judged = {row.variant or row.precision for row in result.rows if row.quality}
    result.failures += (
        f"no {name} row ran, so none was judged" for name in sorted(variants - judged)
    )
    if not variants:
        result.failures.append("no row is lossy, so none was judged: add --precision or --variant")


def _samples(case: Case) -> list[Arrays]:
    traffic = case.workload.traffic
    if traffic.kind == "samples":
        return list(case.workload.requests)
    return list(case.reference.inputs[: len(traffic.samples) or None])


def _split(case: Case) -> tuple[list[Arrays], list[Arrays]]:
    """The samples to calibrate on, and those to judge by."""
    sets = _samples(case)
    if len(sets) < ENOUGH_TO_SPLIT:
        return sets, sets
    places = range(0, len(sets), EVERY)[:MOST_CALIBRATION]
    return [sets[p] for p in places], [each for p, each in enumerate(sets) if p not in places]


def _outputs(lineup: Lineup, entry: Entry, sets: Sequence[Arrays]) -> list[Arrays]:
    assert entry.artifact is not None
    pool = lineup.workshop.pool
    with pool.worker(entry.runtime.choice, entry.artifact.manifest.resources.threads) as worker:
        worker.send("load", artifact=entry.artifact.folder)
        return pool.compute(worker, sets)
