"""`shapebench.fix`: give a model fixed shapes, simplify it, and verify the result."""

import dataclasses
import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from shapebench.backend import TensorSpec
from shapebench.check.original import run_original
from shapebench.check.reference import ModelRunner, Reference
from shapebench.check.verify import Fixed, Verification, write_fixed
from shapebench.errors import Error
from shapebench.files import MB, check_writable
from shapebench.graph.binding import Binding
from shapebench.graph.canonical import FixSettings, Status, describe
from shapebench.graph.load import weight_files
from shapebench.graph.save import data_file
from shapebench.inputs.options import InputOptions
from shapebench.inputs.plan import InputPlan, LoadedModel
from shapebench.inputs.source import find
from shapebench.limits import Limits, parse_bytes
from shapebench.progress import Progress, silent
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import DEFAULT_TIMEOUT_S, WorkerPool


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


def fix(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    verify: bool = True,
    strict: bool = False,
    unroll: bool = False,
    opset: int | None = None,
    fold_limit: int | str = MB,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputOptions],
) -> FixResult:
    """Write the model to `out` with the given shapes, or raise `Error` and write nothing.

    Each keyword is the flag of the same name, as in `dim={"batch": 1}` or `shape="x:1x3x8"`.
    """
    settings = FixSettings(parse_bytes(fold_limit, "--fold-limit"), unroll, opset, strict=strict)
    check_writable(path := Path(out).expanduser())
    # The pool ends first, which wakes the pool's thread if it is still waiting for the worker.
    with ThreadPoolExecutor(1) as thread, WorkerPool(timeout) as pool:
        runner = ModelRunner(pool) if verify else None
        subject = LoadedModel.open(find(model), Limits.of(options.get("limit")))
        _spare_the_original(subject, path)
        plan = InputPlan([subject], options, "fix")
        binding = plan.binding(subject, plan.only_shape(), plan.kept())
        progress("Fixing shapes")
        if runner is None:
            fixed = write_fixed(subject.source.path, binding, settings, path)
        else:
            running = thread.submit(_run_original, runner, plan, subject)

            def reference() -> Reference:
                progress("Checking against the original")
                return running.result()

            fixed = write_fixed(subject.source.path, binding, settings, path, reference, runner)
    return _result(fixed, plan)


def _spare_the_original(subject: LoadedModel, out: Path) -> None:
    for own in (subject.source.path, *weight_files(subject.model)):
        if any(path.exists() and path.samefile(own) for path in (out, data_file(out))):
            raise Error(f"writing {out} would replace the original, {own}", "Choose another name.")


def _run_original(runner: ModelRunner, plan: InputPlan, subject: LoadedModel) -> Reference:
    """At the given shape, and with kept dimensions at other sizes too."""
    point, workload = plan.only_shape(), plan.workload(plan.traffic[0])
    if kept := plan.kept():
        others = [feeds for _, feeds in plan.nearby(point, kept)]
        workload = dataclasses.replace(workload, spare_checks=[*workload.spare_checks, *others])
    typed = {*plan.given.values, *(name for s in plan.traffic[0].samples for name in s.inputs)}
    made_up = set(point.shapes) - typed
    try:
        return run_original(runner, subject, workload, made_up)
    except Error as error:
        reason = str(error.__cause__ or error)
        if isinstance(error.__cause__, WorkerError) and error.__cause__.op == "compute":
            cause = f"the model cannot run at {describe(Binding(point.shapes))}"
            remedy = "Check the sizes, or give valid inputs with --value or --inputs."
            raise Error(cause, reason, remedy) from error
        if newest := re.search(r"is till opset (\d+)", reason):  # The end of a long paragraph.
            reason = f"it stops at opset {newest[1]}"
        raise Error(
            f"ONNX Runtime cannot open the original: {reason}",
            "Without it nothing can be verified; --no-verify fixes the model unchecked.",
        ) from error


def _result(fixed: Fixed, plan: InputPlan) -> FixResult:
    report = fixed.report
    return FixResult(
        model=plan.subjects[0].source.text,
        path=fixed.path,
        status=report.status,
        inputs=fixed.inputs,
        outputs=fixed.outputs,
        opset=fixed.opset,
        nodes_before=report.nodes_before,
        nodes_after=report.nodes_after,
        passes=report.passes,
        blockers=report.blockers,
        verification=fixed.verification,
        notices=(*plan.notices(), *fixed.notices),
        warnings=(*plan.warnings(), *report.warnings),
    )
