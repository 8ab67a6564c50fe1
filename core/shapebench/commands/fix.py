"""`shapebench.fix`: give a model fixed shapes, simplify it, and verify the result."""

import functools
import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from shapebench.backend import TensorSpec
from shapebench.check.coverage import cover
from shapebench.check.equivalence import FP32
from shapebench.check.original import run_original
from shapebench.check.reference import Reference, ReferenceFailed, ReferenceRun
from shapebench.check.verify import Fixed, Verification, Verifier, write_fixed
from shapebench.config.config import DEFAULT_TIMEOUT_S, Config
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import File, InputKeywords, refuse_unknown
from shapebench.config.models import ModelsConfig
from shapebench.errors import Error
from shapebench.experiment.context import RunContext, open_context
from shapebench.files import MB, check_writable
from shapebench.findings.finding import Finding, FindingRecord, records, sentences
from shapebench.findings.graph import NotCovered
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, Status, describe
from shapebench.graph.load import load
from shapebench.graph.passes import lower_fused
from shapebench.inputs.model import LoadedModel
from shapebench.limits import parse_bytes
from shapebench.progress import Progress, silent


@dataclass(frozen=True)
class FixResult:
    """What `fix` wrote. `--json` gives the same fields."""

    model: str
    path: Path
    status: Status
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    opset: int
    nodes_before: int
    nodes_after: int
    passes: Mapping[str, int]
    """How often each pass acted."""
    blockers: tuple[str, ...]
    """In a partial result, the nodes whose sizes depend on values."""
    verification: Verification | None
    notices: tuple[str, ...]
    warnings: tuple[str, ...]
    schema_version: int = 1
    findings: tuple[FindingRecord, ...] = ()


def fix(
    model: File,
    out: File,
    *,
    verify: bool = True,
    strict: bool = False,
    unroll: bool = False,
    portable: bool = False,
    opset: int | None = None,
    fold_limit: int | str = MB,
    cache_size: int | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputKeywords],
) -> FixResult:
    """Write the model to `out` with the given shapes, or raise `Error` and write nothing.

    Each keyword is the flag of the same name, as in `dim={"batch": 1}` or `shape="x:1x3x8"`.
    """
    refuse_unknown(options, fix, InputKeywords)
    config = Config(
        command=("fix", "-o", os.fspath(out)),
        models=ModelsConfig.parse(model),
        inputs=InputConfig.parse(options),
        threads=1,
        verify=verify,
        timeout=timeout,
        guess_kept_sizes=True,
        keep_defaults=True,
    )
    limit = parse_bytes(fold_limit, "--fold-limit")
    lower = lower_fused.OPERATORS if portable else frozenset()
    settings = FixSettings(limit, unroll, opset, strict=strict, lower=lower)
    check_writable(path := Path(out).expanduser())
    if cache_size is not None:
        from shapebench.experiment.generation.step import write_step  # Few fixes need all that.

        fixed, decoder = write_step(config, cache_size, settings, path, progress)
        return _result(fixed, decoder, records(fixed.findings))
    # The context ends first, which wakes the thread if it is still waiting for a worker.
    with ThreadPoolExecutor(1) as thread, open_context(config, progress) as context:
        return _fix(settings, path, thread, context)


def _fix(
    settings: FixSettings, out: Path, thread: ThreadPoolExecutor, context: RunContext
) -> FixResult:
    (subject := context.subject).spare(out)
    plan = context.plan
    binding = plan.binding(subject, plan.only_shape(), plan.kept())
    context.progress("Fixing shapes")
    verifier = _start_verifying(thread, context) if context.config.verify else None
    fixed = write_fixed(subject.source.path, binding, settings, out, context.run_node, verifier)
    return _result(fixed, subject, records([*context.findings(), *fixed.findings]))


def _result(fixed: Fixed, subject: LoadedModel, findings: tuple[FindingRecord, ...]) -> FixResult:
    return FixResult(
        model=subject.source.text,
        path=fixed.path,
        status=fixed.report.status,
        inputs=fixed.inputs,
        outputs=fixed.outputs,
        opset=fixed.opset,
        nodes_before=fixed.report.nodes_before,
        nodes_after=fixed.report.nodes_after,
        passes=fixed.report.passes,
        blockers=fixed.report.blockers,
        verification=fixed.verification,
        notices=sentences(findings, "note"),
        warnings=sentences(findings, "warning"),
        findings=findings,
    )


def _start_verifying(thread: ThreadPoolExecutor, context: RunContext) -> Verifier:
    """The original runs while the graph is being fixed."""
    running = thread.submit(_run_original, context)

    def reference(fixed: Fixed) -> tuple[Reference, list[Finding]]:
        context.progress("Checking against the original")
        variations = functools.partial(context.plan.variations, context.plan.only_shape())
        graph, runner = functools.partial(load, fixed.path), context.reference
        run, coverage = cover(running.result(), graph, fixed.features, FP32, variations, runner)
        dead, untaken = tuple(coverage.dead(run, FP32)), coverage.untaken
        return run, [NotCovered(dead, untaken)] if dead or untaken else []

    return Verifier(context.reference, reference)


def _run_original(context: RunContext) -> ReferenceRun:
    """At the given shape, and with kept dimensions at other sizes too."""
    plan = context.plan
    point, workload = plan.only_shape(), plan.workload(plan.traffic[0])
    if kept := plan.kept():
        others = [feeds for _, feeds in plan.nearby(point, kept)]
        workload = replace(workload, spare_checks=[*workload.spare_checks, *others])
    try:
        return run_original(context.reference, context.subject, workload)
    except ReferenceFailed as error:
        if error.bad_library:
            raise
        if error.in_running:
            cause = f"the model cannot run at {describe(Binding(point.shapes))}"
            raise Error(cause, error.reason, error.remedy) from error
        newest = re.search(r"is till opset (\d+)", error.reason)  # The end of a long paragraph.
        reason = f"it stops at opset {newest[1]}" if newest else error.reason
        raise Error(
            f"ONNX Runtime cannot open the original: {reason}",
            "--op-library loads custom operators. " * error.lacks_operator
            + "--no-verify fixes the model unchecked.",
        ) from error
