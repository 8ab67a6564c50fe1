"""`shapebench build`: one artifact to keep, with all that is needed to run it without us."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

from shapebench.analysis.assemble import preparation_findings
from shapebench.analysis.quality import quality_of
from shapebench.arrays import Arrays
from shapebench.artifacts.example import example_program
from shapebench.backends import registry
from shapebench.check.checker import CheckResult, overall
from shapebench.commands.auto_precision import best_mix
from shapebench.config.config import DEFAULT_TIMEOUT_S, Config, parse_reference
from shapebench.config.hosts import one_host
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import File, InputKeywords, QualityKeywords, Texts, refuse_unknown
from shapebench.config.models import ModelsConfig
from shapebench.config.quality import AutoPrecision, QualityThresholds
from shapebench.config.threads import Counts, one_count
from shapebench.containers import plain_inputs
from shapebench.deploy.manifest import FILES, MANIFEST, checksums_of
from shapebench.deploy.self_check import EXPECTED, comparable
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload, prepare_cases
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.expected import Expected, keep_expected
from shapebench.experiment.overflow import half_overflows
from shapebench.experiment.precision import convert_last
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import BuiltRow, RowSpec, build_rows
from shapebench.files import check_replaceable, replacing_folder
from shapebench.findings.backends import BackendRemark
from shapebench.findings.finding import Finding, FindingRecord, records
from shapebench.findings.precision import LossyArtifact
from shapebench.findings.rows import LeftToCpu, NotVerified
from shapebench.hosts.host import HostInfo
from shapebench.inputs.data import write_sets
from shapebench.measure.lossy import lossy_outputs
from shapebench.progress import Progress, silent
from shapebench.results.document import Footprint, Offload, Status
from shapebench.results.wording import footprint_text, offload_text, quality_text
from shapebench.search.precision.search import check_searchable
from shapebench.workers.client import WorkerError
from shapebench.workers.messages import Load, WriteExample, WriteSelfTest

EXAMPLE, INPUTS = "example.py", "inputs.npz"
GRAPH = ("model.onnx", "model.onnx.data")
CONTENTS = (MANIFEST, FILES, EXPECTED, EXAMPLE, INPUTS, *GRAPH, "__pycache__")


@dataclass(frozen=True)
class Built:
    path: Path
    status: Status
    """`ok` or `unverified` by its check against the reference, or `built` if it cannot run here."""
    error: float | None
    notes: tuple[str, ...]
    findings: tuple[FindingRecord, ...] = ()


@dataclass(frozen=True)
class _Tried:
    loader: str | None
    """The code that opens it in its example."""
    check: CheckResult | None = None
    outputs: Sequence[Arrays] | None = None
    self_test: Mapping[str, str] = field(default_factory=dict)


class BuildKeywords(InputKeywords, QualityKeywords, total=False):
    pass


def build(
    model: File,
    *,
    backend: str,
    out: File,
    precision: str | None = None,
    time: str | float | None = None,
    on: Texts = None,
    threads: Counts = None,
    reference: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[BuildKeywords],
) -> Built:
    """Write a folder that `shapebench.load` opens. It is static, but for the dimensions in `keep`.

    Raises `Error`, and writes nothing, if the backend declines, fails or gives wrong outputs.
    """
    refuse_unknown(options, build, BuildKeywords)
    config = Config(
        command=("build", "-b", backend, "-o", os.fspath(out)),
        models=ModelsConfig.parse(model, precision, can_search=True),
        inputs=InputConfig.parse(options),
        backends=(registry.choose(backend),),
        host=one_host(on, "`build`"),
        threads=one_count(threads, "build"),
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        guess_kept_sizes=True,
    )
    if len(config.models.precisions) + config.models.auto > 1:
        raise Error("`build` takes one --precision", "Build each by itself.")
    standard = QualityThresholds.parse(options)
    auto = AutoPrecision.parse(config.models.auto, standard, config.inputs, time)
    if not auto and (time is not None or standard != QualityThresholds()):
        raise Error(
            "`build` takes a standard and --time only for a search", "Add --precision auto."
        )
    with open_context(config, progress) as context, Builder(context) as builder:
        return _build(Path(out), auto, context, builder)


def _build(out: Path, auto: AutoPrecision | None, context: RunContext, builder: Builder) -> Built:
    check_replaceable(out, MANIFEST, CONTENTS, keep=context.subject.source.path)
    if not auto:  # Its samples may have several shapes, which makes the build dynamic.
        context.plan.only_shape()
    (backend,) = context.backends
    if not backend.ahead_of_time:
        raise Error(f"{backend.spec} builds nothing that could be kept", "Choose other options.")

    dynamic = bool(context.config.inputs.keep)
    original, *_ = cases = prepare_cases(context, builder, static=False, dynamic=dynamic)
    if auto:
        check_searchable(cases, context)
    (case,), of_converting = convert_last([original], context, builder)
    (row,) = build_rows([RowSpec.of(case, backend, case.main_graph)], builder)
    if auto:
        row, of_converting = best_mix(row, auto, context, builder)
        case = row.spec.case
    if offload := row.require_artifact().manifest.notes.offload:
        said = offload_text(Offload(**vars(offload)))
        if offload.cpu_nodes and not offload.allowed:
            raise NotBuilt(str(backend.spec), Problem("unsupported", LeftToCpu(said).seen()))
        of_converting = [*of_converting, BackendRemark(f"{said[0].upper()}{said[1:]}.")]
    if footprint := row.require_artifact().manifest.notes.footprint:
        taken = footprint_text(Footprint(**vars(footprint)))
        of_converting = [*of_converting, BackendRemark(f"It takes {taken}.")]
    check = (tried := _try_out(row, context)).check
    loss = [] if auto else list(_loss(row, original, context))
    loss += half_overflows([case], context, builder)
    graph = builder.adapted(case.main_graph, backend)
    _write(row, graph.path.parent, tried, out, context.pool.host.describe())

    findings = [*preparation_findings(context, [case], {case.main_graph: graph}), *of_converting]
    findings += [*loss, *map(BackendRemark, row.require_artifact().manifest.notes.remarks)]
    findings += map(BackendRemark, check.remarks if check else ())
    if why := check.reason if check else backend.probe.problem:
        findings.append(NotVerified(why))
    told = records(findings)
    status: Status = check.status if check else "built"
    return Built(
        out, status, check.error if check else None, tuple(each.text for each in told), told
    )


def _try_out(row: BuiltRow, context: RunContext) -> _Tried:
    """In a fresh worker, if it can run here."""
    artifact, spec, pool = row.require_artifact(), row.spec, context.pool
    context.progress("Checking the artifact")
    folder, self_test = pool.host.put(artifact.folder), {}
    try:
        with pool.worker(spec.backend.spec, context.resources.threads) as worker:
            loader = worker.call(WriteExample(folder, artifact.manifest.resources))
            if not row.runs:
                return _Tried(loader)
            worker.send(Load(folder))
            own = pool.compute(worker, spec.checker.reference.inputs)
            first, elsewhere = spec.checker(own), {}
            if spec.second and (checker := spec.second_checker):
                outputs = pool.compute(worker, checker.reference.inputs)
                elsewhere = {spec.second.label: checker(outputs)}
            if spec.backend.tests_itself:
                want = Expected.of(spec, own)
                if outputs_to_test := comparable(want.outputs[0], want.lossy):
                    sets = pool.put_sets([spec.checker.reference.inputs[0], outputs_to_test])
                    self_test = worker.call(WriteSelfTest(folder, sets, want.limit, want.lossy))
    except WorkerError as error:
        raise NotBuilt(str(spec.backend.spec), Problem.of(error, "check")) from error
    check = overall([first], elsewhere)
    if check.status == "mismatch":
        raise NotBuilt(str(spec.backend.spec), Problem("mismatch", check.reason))
    return _Tried(loader, check, own, self_test)


def _loss(row: BuiltRow, original: ModelWorkload, context: RunContext) -> Iterator[Finding]:
    for run in lossy_outputs([row], original, context):
        if isinstance(run.got, WorkerError):
            yield LossyArtifact(str(run.got))
        else:
            quality = quality_of(run.got, run.want, run.inputs, QualityThresholds())
            yield LossyArtifact(quality_text(quality))


def _write(row: BuiltRow, graph_folder: Path, tried: _Tried, out: Path, host: HostInfo) -> None:
    artifact = row.require_artifact()
    manifest, feeds = artifact.manifest, row.spec.case.reference.inputs[0]
    with replacing_folder(out) as draft:
        shutil.copytree(graph_folder, draft, dirs_exist_ok=True)
        shutil.copytree(artifact.folder / FILES, draft / FILES)
        for name, source in tried.self_test.items():
            (draft / FILES / Path(name).name).write_text(source, encoding="utf-8")
        if tried.self_test:
            manifest = replace(manifest, checksums=checksums_of(draft))
        # A cached artifact may have been asked for with its options spelt otherwise.
        typed = replace(manifest, options=row.spec.backend.spec.options)
        replace(artifact, manifest=typed).to_keep().manifest.write(draft)
        write_sets(
            draft / INPUTS,
            [{spec.name: feeds[spec.name] for spec in plain_inputs(manifest.inputs)}],
        )
        keep_expected(draft, row.spec, row.spec.case.reference.inputs, tried.outputs, host)
        if tried.loader:
            program = example_program(tried.loader, [spec.name for spec in manifest.outputs])
            (draft / EXAMPLE).write_text(program, encoding="utf-8")
