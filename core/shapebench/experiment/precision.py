"""The user's model at a lower precision, by ONNX Runtime's own tools."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shapebench.arrays import Arrays
from shapebench.backends import reference
from shapebench.errors import Error
from shapebench.experiment.build import Builder, CanonicalGraph
from shapebench.experiment.cases import ModelWorkload, beside, subject_cases
from shapebench.experiment.context import RunContext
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
from shapebench.graph.plain_products import write_products_plainly
from shapebench.graph.quantized import has_quantized_weights
from shapebench.graph.save import data_file, save
from shapebench.hosts.host import HostInfo
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.samples import MOST_BYTES
from shapebench.inputs.source import Source
from shapebench.workers.client import WorkerError
from shapebench.workers.reference_tools import ConvertToFp16, QuantizeToInt4, QuantizeToInt8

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
    if names[-1] == "int8" and not needs_seven_bits(context):
        findings.append(EightBitWeights())
    return made, findings


def convert(
    cases: Sequence[ModelWorkload], name: str, context: RunContext, builder: Builder
) -> Converted:
    """Convert the model once, for every backend. Raises `Error` if that cannot be done."""
    subject, own = context.subject, list(subject_cases(cases).values())
    check_convertible(subject, name, context)
    graph = graph_to_convert(own, name == "int8", context, builder)
    sets = [feeds for case in own for feeds in split_samples(case)[0]] if name == "int8" else []
    calibration = [{port.name: feeds[port.name] for port in graph.inputs} for feeds in sets]
    converted = convert_file(subject, graph.path, name, context, calibration)
    if not is_converted(converted):
        raise nothing_converted(subject, name)
    findings = _doubts(own) if name == "int8" else []
    if name == "int8" and needs_seven_bits(context):
        findings.append(SevenBitWeights())
    return beside(own, converted, context, builder), findings


def check_convertible(model: LoadedModel, name: str, context: RunContext) -> None:
    has_int4 = name == "int4" and any(map(has_quantized_weights, properties.all_nodes(model.ir)))
    if model.precision != "fp32" or has_int4:
        already = "quantized" if has_int4 else model.precision
        raise Error(f"{model.label} is already {already}", "Convert its fp32 original.")
    if name in context.config.models.variants:
        raise Error(f"--variant {name} has the name of a --precision", "Give it another.")
    context.progress(f"Converting {model.label} for --precision {name}")


def convert_file(
    model: LoadedModel,
    graph: Path,
    name: str,
    context: RunContext,
    calibration: Sequence[Arrays] = (),
) -> LoadedModel:
    """`graph` is the model's own file, or its canonical graph."""
    try:
        path = run_tool(context, graph, name, calibration)
    except WorkerError as error:
        raise cannot_convert(model, name, error) from error
    return as_variant(model, path, name)


def as_variant(model: LoadedModel, converted: Path, name: str) -> LoadedModel:
    source = Source(model.source.text, converted, f"{model.label}+{name}")
    return LoadedModel(source, load(converted), "variant", name, converted=True)


def is_converted(model: LoadedModel) -> bool:
    if model.variant == "int4":
        return any(map(has_quantized_weights, properties.all_nodes(model.ir)))
    return model.precision == model.variant


def cannot_convert(model: LoadedModel, name: str, error: WorkerError) -> Error:
    cause = f"ONNX Runtime cannot convert {model.label} to {name}: {error}"
    return Error(cause, "Convert it yourself, and add it with --variant.")


def nothing_converted(model: LoadedModel, name: str) -> Error:
    return Error(f"{model.label} has nothing that {name} applies to", "Leave it out.")


def saturates(host: HostInfo) -> bool:
    """Without VNNI, x86 adds pairs of products in 16 bits, which 255 * 127 * 2 overflows."""
    is_x86 = host.system.lower().endswith(("x86_64", "amd64", "86"))
    return is_x86 and not any("vnni" in name for name in host.instruction_sets)


def samples_of(case: ModelWorkload) -> list[Arrays]:
    """Each once: a repeat is no further evidence, and could both calibrate and judge."""

    def digest(feeds: Arrays) -> object:
        return tuple((name, a.shape, hash(a.tobytes())) for name, a in sorted(feeds.items()))

    traffic = case.workload.traffic
    # Those that a search added are far from ordinary ones.
    ordinary = len(case.workload.checks) + len(case.workload.spare_checks)
    checked = case.reference.inputs[: len(traffic.samples) or ordinary]
    sets = case.workload.requests if traffic.kind == "samples" else checked
    return list({digest(feeds): feeds for feeds in sets}.values())


def split_samples(
    case: ModelWorkload, most: int = MOST_CALIBRATION
) -> tuple[list[Arrays], list[Arrays]]:
    """The samples to calibrate on, and those to judge by."""
    sets = samples_of(case)
    if len(sets) < ENOUGH_TO_SPLIT:
        return sets, sets
    places = range(0, len(sets), EVERY)[:most]
    return [sets[p] for p in places], [each for p, each in enumerate(sets) if p not in places]


def fitting(sets: Sequence[Arrays], case: ModelWorkload) -> Sequence[Arrays]:
    """The first of them, as far as their outputs can be held together."""
    size = max(sum(a.nbytes for a in outputs.values()) for outputs in case.reference.outputs)
    return sets[: max(1, MOST_BYTES // max(1, size))]


def graph_to_convert(
    cases: Sequence[ModelWorkload],
    to_int8: bool,
    context: RunContext,
    builder: Builder,
    keep_open: bool = False,
) -> CanonicalGraph:
    """One that serves all the cases."""
    spec = cases[0].graphs.get("dynamic", cases[0].main_graph)
    if spec.kind == "static" and (keep_open or len(cases) > 1):
        spec = replace(spec, kept=context.plan.kept(everything=keep_open))
    too_old = to_int8 and properties.opset(context.subject.ir) < PER_CHANNEL_OPSET
    return builder.graph(spec, FixSettings(opset=PER_CHANNEL_OPSET if too_old else None))


def needs_seven_bits(context: RunContext) -> bool:
    """The reference runs here, wherever the rows do."""
    return any(saturates(pool.host.describe()) for pool in (context.pool, context.pool.local))


def run_tool(
    context: RunContext,
    source: Path,
    name: str,
    calibration: Sequence[Arrays],
    nodes: Sequence[str] = (),
) -> Path:
    pool = context.pool.local
    if name == "int4":
        write_products_plainly(model := load(source))
        save(model, source := pool.folder("products") / source.name)
    raw, large = pool.folder("converting"), data_file(source).exists()
    with pool.host.receive(raw) as there, pool.worker(reference.unoptimized()) as worker:
        files = pool.host.put_model(source), there / source.name, large
        if name == "int8":
            seven_bits = needs_seven_bits(context)
            worker.call(
                QuantizeToInt8(*files, pool.put_sets(calibration), seven_bits, tuple(nodes))
            )
        else:
            worker.call((ConvertToFp16 if name == "fp16" else QuantizeToInt4)(*files))
    model = load(raw / source.name)
    sort_nodes(model.graph)  # The converter to fp16 appends its Casts.
    save(model, out := pool.folder("converted") / source.name)
    return out


def _doubts(cases: Sequence[ModelWorkload]) -> list[Finding]:
    if not any(case.workload.traffic.samples for case in cases):
        return [GeneratedCalibration()]
    few = any(len(samples_of(case)) < ENOUGH_TO_SPLIT for case in cases)
    return [JudgedOnCalibration(ENOUGH_TO_SPLIT)] if few else []
