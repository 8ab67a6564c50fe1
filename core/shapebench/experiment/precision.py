"""The user's model at a lower precision, by ONNX Runtime's own tools."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shapebench.arrays import Arrays
from shapebench.backends import reference
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload, beside, subject_cases
from shapebench.experiment.context import RunContext
from shapebench.experiment.graphs import GraphSpec
from shapebench.findings.finding import Finding
from shapebench.findings.precision import (
    ConversionFailed,
    EightBitWeights,
    GeneratedCalibration,
    JudgedOnCalibration,
    SevenBitWeights,
)
from shapebench.graph import properties
from shapebench.graph.canonical import FixSettings
from shapebench.graph.load import load
from shapebench.graph.passes.sort_nodes import sort_nodes
from shapebench.graph.save import data_file, save
from shapebench.hosts.host import HostInfo
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.source import Source
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import WorkerPool
from shapebench.workers.reference_tools import ConvertToFp16, QuantizeToInt8

PER_CHANNEL_OPSET = 13
"""At an older opset, the quantizer writes an invalid model without a word."""
MOST_CALIBRATION = 32
ENOUGH_TO_SPLIT, EVERY = 16, 4
"""With this many samples, those that calibrate, one in every few, take no part in judging."""

Converted = tuple[list[ModelWorkload], list[Finding]]


def convert_all(cases: Sequence[ModelWorkload], context: RunContext, builder: Builder) -> Converted:
    """The cases for each `--precision`. A conversion that fails costs only its own rows."""
    made: list[ModelWorkload] = []
    findings: list[Finding] = []
    for name in context.config.models.precisions:
        try:
            more, found = convert(cases, name, context, builder)
        except Error as error:
            more, found = [], [ConversionFailed(name, error.in_one_line())]
        made, findings = made + more, findings + found
    return made, findings


def convert_last(
    cases: Sequence[ModelWorkload], context: RunContext, builder: Builder
) -> Converted:
    """For a command that takes one model: the converted one if there is one, else the user's."""
    names = context.config.models.precisions
    if not names:
        return list(cases), []
    made, findings = convert(cases, names[-1], context, builder)
    # What is kept may be deployed on another CPU than this one.
    if names[-1] == "int8" and not saturates(context.pool.host.describe()):
        findings.append(EightBitWeights())
    return made, findings


def convert(
    cases: Sequence[ModelWorkload], name: str, context: RunContext, builder: Builder
) -> Converted:
    """Convert the model once, for every backend. Raises `Error` if that cannot be done."""
    subject, own = context.subject, list(subject_cases(cases).values())
    if subject.precision != "fp32":
        raise Error(f"{subject.label} is already {subject.precision}", "Convert its fp32 original.")
    if name in context.config.models.variants:
        raise Error(f"--variant {name} has the name of a --precision", "Give it another.")
    context.progress(f"Converting {subject.label} to {name}")
    too_old = name == "int8" and properties.opset(subject.ir) < PER_CHANNEL_OPSET
    settings = FixSettings(opset=PER_CHANNEL_OPSET if too_old else None)
    graph = builder.graph(_graph_for_all(own, context), settings)
    sets = [feeds for case in own for feeds in split_samples(case)[0]] if name == "int8" else []
    calibration = [{port.name: feeds[port.name] for port in graph.inputs} for feeds in sets]
    try:
        path = _run_tool(context.pool, graph.path, calibration if name == "int8" else None)
    except WorkerError as error:
        cause = f"ONNX Runtime cannot convert {subject.label} to {name}: {error}"
        raise Error(cause, "Convert it yourself, and add it with --variant.") from error
    source = Source(subject.source.text, path, f"{subject.label}+{name}")
    converted = LoadedModel(source, load(path), "variant", name, converted=True)
    if converted.precision != name:
        raise Error(f"{subject.label} has nothing that {name} applies to", "Leave it out.")
    findings = _doubts(own) if name == "int8" else []
    if name == "int8" and saturates(context.pool.host.describe()):
        findings.append(SevenBitWeights())
    return beside(own, converted, context, builder), findings


def saturates(host: HostInfo) -> bool:
    """Without VNNI, x86 adds pairs of products in 16 bits, which 255 * 127 * 2 overflows."""
    is_x86 = host.system.lower().endswith(("x86_64", "amd64", "86"))
    return is_x86 and not any("vnni" in name for name in host.instruction_sets)


def samples_of(case: ModelWorkload) -> list[Arrays]:
    traffic = case.workload.traffic
    if traffic.kind == "samples":
        return list(case.workload.requests)
    # Those that a search added are far from ordinary ones.
    ordinary = len(case.workload.checks) + len(case.workload.spare_checks)
    return list(case.reference.inputs[: len(traffic.samples) or ordinary])


def split_samples(case: ModelWorkload) -> tuple[list[Arrays], list[Arrays]]:
    """The samples to calibrate on, and those to judge by."""
    sets = samples_of(case)
    if len(sets) < ENOUGH_TO_SPLIT:
        return sets, sets
    places = range(0, len(sets), EVERY)[:MOST_CALIBRATION]
    return [sets[p] for p in places], [each for p, each in enumerate(sets) if p not in places]


def _graph_for_all(cases: Sequence[ModelWorkload], context: RunContext) -> GraphSpec:
    case = cases[0]
    if "dynamic" in case.graphs or len(cases) == 1:
        return case.graphs.get("dynamic", case.main_graph)
    return replace(case.main_graph, kept=context.plan.kept())


def _run_tool(pool: WorkerPool, source: Path, calibration: Sequence[Arrays] | None) -> Path:
    """To int8 with `calibration`, and to fp16 without."""
    raw, large = pool.folder("converting"), data_file(source).exists()
    with pool.host.receive(raw) as there, pool.worker(reference.unoptimized()) as worker:
        files = pool.host.put(source), there / source.name, large
        if calibration is None:
            worker.call(ConvertToFp16(*files))
        else:
            seven_bits = saturates(pool.host.describe())
            worker.call(QuantizeToInt8(*files, pool.put_sets(calibration), seven_bits))
    model = load(raw / source.name)
    sort_nodes(model.graph)  # The converter to fp16 appends its Casts.
    save(model, out := pool.folder("converted") / source.name)
    return out


def _doubts(cases: Sequence[ModelWorkload]) -> list[Finding]:
    if not any(case.workload.traffic.samples for case in cases):
        return [GeneratedCalibration()]
    few = any(len(samples_of(case)) < ENOUGH_TO_SPLIT for case in cases)
    return [JudgedOnCalibration(ENOUGH_TO_SPLIT)] if few else []
