"""`shapebench specialize`: static clones for the hot shapes of real traffic, where they pay."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack, cast

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.assemble import assemble, preparation_findings
from shapebench.analysis.evidence import unverified
from shapebench.analysis.failures import left_to_cpu, mismatches
from shapebench.backend import Feature
from shapebench.backends import registry
from shapebench.backends.info import BackendInfo
from shapebench.config.bundle import MOST_CLONES, BundleConfig, PadConfig
from shapebench.config.config import DEFAULT_TIMEOUT_S, Config, parse_backends, parse_reference
from shapebench.config.gate import GateConfig
from shapebench.config.hosts import HostAddress, one_host
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import File, InputKeywords, Texts, Typed, at_least, refuse_unknown
from shapebench.config.models import ModelsConfig
from shapebench.config.threads import Counts, one_count
from shapebench.config.timing import TimingConfig
from shapebench.containers import is_container
from shapebench.deploy.bundle import BUNDLE, FALLBACK, clone_folder
from shapebench.deploy.manifest import Manifest
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload, prepare_cases
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.expected import keep_expected
from shapebench.experiment.padding import learn_padding
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import RowSpec
from shapebench.files import check_replaceable, replacing_folder
from shapebench.findings.finding import Finding
from shapebench.findings.rows import NotWritten
from shapebench.inputs.signature import Shapes
from shapebench.progress import Progress, silent
from shapebench.results.document import Recommendation, Result, Specialization
from shapebench.results.specialization import outcome_text
from shapebench.search.bundles.assembly import Contents
from shapebench.search.bundles.costs import coverage
from shapebench.search.bundles.evaluator import BundleEvaluator
from shapebench.search.bundles.fallback import choose_fallback
from shapebench.search.bundles.selection import Proof, prove, select
from shapebench.workers.client import WorkerError


@dataclass(frozen=True, kw_only=True)
class SpecializeConfig(Config):
    out: Path
    clones_on: registry.BackendSpec | None
    fallback_on: registry.BackendSpec | None
    bundle: BundleConfig
    pad: PadConfig | None
    timing: TimingConfig


def specialize(
    model: File,
    *,
    out: File,
    backend: str | None = None,
    on: Texts = None,
    fallback: str | None = None,
    max_clones: int = 4,
    max_size: int | str | None = None,
    pad: str | None = None,
    pad_value: Typed = None,
    pad_side: str = "right",
    accept_drift: bool = False,
    launches: int | None = None,
    requests: int | None = None,
    threads: Counts = None,
    reference: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputKeywords],
) -> Result:
    """Write a bundle that `shapebench.load` opens. Each keyword is the flag of the same name.

    The result's `specialization` has the choices and the gains. A bundle with wrong outputs is
    not written.
    """
    refuse_unknown(options, specialize, InputKeywords)
    at_least(2, launches=launches)
    inputs = InputConfig.parse(options, requests)
    host, (clones_on, fallback_on) = _in_one_environment(
        one_host(on, "`specialize`"), backend, fallback
    )
    config = SpecializeConfig(
        command=("specialize", "-o", os.fspath(out)),
        models=ModelsConfig.parse(model),
        inputs=inputs,
        backends=tuple(filter(None, (clones_on, fallback_on))) or parse_backends(None),
        host=host,
        threads=one_count(threads, "specialize"),
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        out=Path(out),
        clones_on=clones_on,
        fallback_on=fallback_on or clones_on,
        bundle=BundleConfig.parse(max_clones, max_size),
        pad=PadConfig.parse(pad, pad_value, pad_side, accept_drift) if pad else None,
        timing=TimingConfig.parse(launches, requests, inputs.seed),
    )
    with open_context(config, progress) as context, Builder(context) as builder:
        return _specialize(config, context, builder)


def _specialize(config: SpecializeConfig, context: RunContext, builder: Builder) -> Result:
    context.require_times("`specialize`")
    ours = [BUNDLE, FALLBACK, *map(clone_folder, range(MOST_CLONES))]
    check_replaceable(config.out, BUNDLE, ours, keep=context.subject.source.path)
    for port in filter(is_container, (*context.subject.inputs, *context.subject.outputs)):
        cause = f"a bundle takes and gives tensors, and '{port.name}' is a {port.dtype}"
        raise Error(cause, "Use `shapebench build --keep`, or export the model with tensors only.")
    case = _only_mix(prepare_cases(context, builder, static=False, dynamic=True))
    padder = learn_padding(case, config.pad, context) if config.pad else None
    clones_on, fallbacks = _backends(config, context.backends)

    fallback = choose_fallback(case, fallbacks, config.bundle, config.timing, context, builder)
    clones_on = clones_on or fallback.row.spec.backend
    evaluator = BundleEvaluator.start(fallback, clones_on, padder, config.timing, context, builder)
    proof = prove(select(evaluator, fallback.costs, padder, config.bundle), evaluator)
    selection, rows = proof.selection, list(proof.rows.values())
    wrong = [*mismatches(rows), *left_to_cpu(rows)]
    unwritten = wrong or _write(
        evaluator.contents(selection.taken), fallback.row.spec, config.out, context
    )

    found = Specialization(
        path=str(config.out),
        backend=str(clones_on.spec),
        fallback=str(fallback.row.spec.backend.spec),
        coverage=coverage(fallback.costs, context.plan.signature),
        estimated_gain=selection.estimated_gain,
        clones=[each.record for each in selection.candidates],
        predicted_gain=selection.predicted_gain,
        measured_gain=1 - proof.comparison.ratio,
        padding_drift=padder.drift if padder else None,
    )
    findings = [*unwritten, *selection.faults(named=config.clones_on is not None)]
    findings += unverified([proof.rows[proof.comparison.row]], GateConfig(), every_row=True)
    analysis = Analysis([proof.comparison], [_advice(found, proof, not unwritten)], (), findings)
    graphs, samples = builder.graphs(), [proof.samples]
    findings = [*preparation_findings(context, [case], graphs), *analysis.findings]
    analysis = replace(analysis, findings=findings)
    result = assemble(context, config.timing, [case], graphs, samples, proof.rows, analysis)
    return result.model_copy(update={"specialization": found})


def _in_one_environment(
    host: HostAddress | None, *typed: str | None
) -> tuple[HostAddress | None, list[registry.BackendSpec | None]]:
    """A bundle is one process. On a remote host, `python=` names the interpreter of all of it."""
    specs = [registry.choose(text) if text else None for text in typed]
    named = [spec for spec in specs if spec and registry.PYTHON in spec.options]
    pythons = {spec.options[registry.PYTHON] for spec in named}
    if host and host.prefix and len(pythons) == 1:
        return replace(host, python=pythons.pop()), [s and s.without_python() for s in specs]
    for spec in named:
        cause = f"{spec} runs in another environment, and a bundle is one process"
        raise Error(cause, "Install shapebench there, and run it from there.")
    return host, specs


def _only_mix(cases: Sequence[ModelWorkload]) -> ModelWorkload:
    case, *others = cases
    if others or case.workload.replay is None:
        remedy = "Give --workload FILE, --inputs FOLDER or one range, as in --dim seq=8..128."
        raise Error("`specialize` needs traffic, not single shapes", remedy)
    if "dynamic" not in case.graphs:
        raise Error("the model's shapes are all fixed", "`shapebench build` builds it as it is.")
    return case


def _backends(
    config: SpecializeConfig, backends: Sequence[BackendInfo]
) -> tuple[BackendInfo | None, list[BackendInfo]]:
    """That of the clones if it was named, and those that may be the fallback."""
    usable = [each for each in backends if each.probe.can_run and each.ahead_of_time]
    if config.fallback_on is None:
        return None, [each for each in usable if Feature.DYNAMIC_SHAPES in each.features]
    for each in (each for each in backends if each not in usable):
        why = each.probe.problem or "it builds nothing that could be kept"
        raise NotBuilt(str(each.spec), Problem("unavailable", why, remedy=each.probe.remedy))
    by_spec = {str(each.spec): each for each in backends}
    clones_on, fallback = by_spec.get(str(config.clones_on)), by_spec[str(config.fallback_on)]
    if Feature.DYNAMIC_SHAPES not in fallback.features:
        cause = f"{fallback.spec} takes no dynamic shapes, so it cannot be the fallback"
        raise Error(cause, "Name one that does, as in --fallback onnxruntime.")
    if clones_on and clones_on.precision != fallback.precision:
        cause = f"{clones_on.spec} and {fallback.spec} compute at different precisions"
        raise Error(cause, "Give both the same, so that the gain is the shapes' alone.")
    return clones_on, [fallback]


def _write(contents: Contents, spec: RowSpec, out: Path, context: RunContext) -> list[Finding]:
    try:
        with replacing_folder(out) as draft:
            contents.write(draft)
            for name, part in zip(contents.bundle.folders(), contents.artifacts, strict=True):
                _add_self_check(draft / name, part.manifest, spec, context)
    except Error as error:  # A full disk must not cost what was measured.
        return [NotWritten(error.cause)]
    return []


def _add_self_check(folder: Path, part: Manifest, spec: RowSpec, context: RunContext) -> None:
    """On made-up inputs, as a bundle should not carry its user's traffic."""
    plan, shapes = context.plan, {port.name: port.shape or () for port in part.inputs}
    fixed = {n: shape for n, shape in shapes.items() if all(isinstance(s, int) for s in shape)}
    smallest = spec.case.workload.traffic.extremes[0]
    point = plan.signature.settle({}, {**smallest.shapes, **cast("Shapes", fixed)}, smallest.sizes)
    backend, sets = registry.choose(part.backend).changed(part.options), plan.sets_at(point)
    with contextlib.suppress(WorkerError):  # Some models take only real data.
        outputs = context.pool.run_artifact(backend, folder, part.resources.threads, sets)
        keep_expected(folder, spec, sets, outputs, context.pool.host.describe())


def _advice(found: Specialization, proof: Proof, written: bool) -> Recommendation:
    text, *details = outcome_text(found, proof.comparison, written)
    alone = proof.rows[proof.comparison.baseline]
    return Recommendation(
        model=alone.model,
        workload=alone.workload,
        baseline=alone.id,
        use=[proof.comparison.row] if written else [],
        text=text,
        details=details,
    )
