"""`shapebench build`: one artifact to keep, with all that is needed to run it without us."""

import dataclasses
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from shapebench.artifacts.example import example_program
from shapebench.backends import registry
from shapebench.check.checker import CheckResult
from shapebench.check.quality import Loss, QualityThresholds
from shapebench.deploy.manifest import FILES, MANIFEST
from shapebench.errors import Error
from shapebench.files import check_replaceable, replacing_folder
from shapebench.inputs.data import write_sets
from shapebench.inputs.options import File, InputOptions
from shapebench.inputs.plan import InputPlan, LoadedModel
from shapebench.inputs.source import find
from shapebench.limits import Limits
from shapebench.measure.rows import Entry, NotBuilt, Problem
from shapebench.progress import Progress, silent
from shapebench.results.document import Quality, Status
from shapebench.results.wording import quality_text
from shapebench.tasks.steps import lossy
from shapebench.tasks.steps.bench import open_workshop, resources_for
from shapebench.tasks.steps.lineup import Lineup
from shapebench.tasks.steps.workshop import Order
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import DEFAULT_TIMEOUT_S, WorkerPool
from shapebench.workers.probe import Survey

EXAMPLE, INPUTS = "example.py", "inputs.npz"
CONTENTS = (MANIFEST, FILES, EXAMPLE, INPUTS, "model.onnx", "model.onnx.data", "__pycache__")


@dataclass(frozen=True)
class Built:
    path: Path
    status: Status
    """`ok` or `unverified` by its check against the reference, or `built` if it cannot run here."""
    error: float | None
    notes: tuple[str, ...]


def build(
    model: File,
    *,
    backend: str,
    out: File,
    precision: str | None = None,
    threads: int | None = None,
    reference: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputOptions],
) -> Built:
    """Write a folder that `shapebench.load` opens. It is static, but for the dimensions in `keep`.

    Raises `Error`, and writes nothing, if the backend declines, fails or gives wrong outputs.
    """
    choice, folder, resources = registry.choose(backend), Path(out), resources_for(threads)
    if len(precisions := lossy.read_precisions(precision)) > 1:
        raise Error("`build` takes one --precision", "Build each by itself.")
    with open_workshop(resources, timeout, progress, reference) as workshop:
        survey = Survey(workshop.pool, [choice])
        subject = LoadedModel.open(find(model), Limits.of(options.get("limit")))
        check_replaceable(folder, MANIFEST, CONTENTS, keep=subject.source.path)
        plan = InputPlan([subject], options, "build")
        plan.only_shape()
        (runtime,) = survey.answers()
        if not runtime.ahead_of_time:
            raise Error(f"{choice} builds nothing that could be kept", "Choose other options.")
        lineup = Lineup(workshop, plan, bool(plan.given.keep), tolerance)
        del lineup.cases[0][0].blueprints[:-1]
        for name in precisions:
            lossy.add_converted(lineup, name)
        case = lineup.cases[0][-1]
        entry = lineup.entry(case, Order(runtime, case.blueprints[0]))
        lineup.build([entry])
        if entry.artifact is None:
            raise NotBuilt(str(choice), entry.problem or Problem("failed", "no artifact"))
        progress("Checking the artifact")
        finding, loader = _try_out(workshop.pool, entry)
        if finding and finding.status == "mismatch":
            raise NotBuilt(str(choice), Problem("mismatch", finding.reason))

        lossy_rows = [entry] if entry.lossy and entry.runs else []
        for _, loss in lossy.losses(lineup, lineup.cases[0][0], lossy_rows, QualityThresholds()):
            said = quality_text(Quality(**vars(loss))) if isinstance(loss, Loss) else loss
            lineup.notes.append(f"It is lossy. Against the original: {said}.")

        manifest, fixed = (
            entry.artifact.manifest,
            workshop.suited(case.blueprints[0], runtime).fixed,
        )
        with replacing_folder(folder) as draft:
            shutil.copytree(fixed.path.parent, draft, dirs_exist_ok=True)
            shutil.copytree(entry.artifact.folder / FILES, draft / FILES)
            # Where the workers ran is a fact about this machine, and not about the artifact.
            typed = {k: v for k, v in choice.options.items() if k != registry.PYTHON}
            dataclasses.replace(manifest, options=typed).write(draft)
            feeds = case.reference.inputs[0]
            write_sets(draft / INPUTS, [{spec.name: feeds[spec.name] for spec in manifest.inputs}])
            if loader:
                program = example_program(loader, [spec.name for spec in manifest.outputs])
                (draft / EXAMPLE).write_text(program, encoding="utf-8")

    why = finding.reason if finding else runtime.probe.problem
    notes = [
        *plan.notices(),
        *plan.warnings(),
        *lineup.notes,
        *lineup.warnings,
        *fixed.notices,
        *manifest.notes.remarks,
    ]
    notes += [f"Not verified: {why}."] if why else []
    status: Status = finding.status if finding else "built"
    return Built(folder, status, finding.error if finding else None, tuple(notes))


def _try_out(pool: WorkerPool, entry: Entry) -> tuple[CheckResult | None, str | None]:
    """In a fresh worker: how the artifact fares, if it can run here, and its example's code."""
    assert entry.artifact is not None
    folder, resources = entry.artifact.folder, entry.artifact.manifest.resources
    try:
        with pool.worker(entry.runtime.choice, resources.threads) as worker:
            loader = worker.call("example", artifact=folder, resources=resources)
            if not entry.runs:
                return None, loader
            worker.send("load", artifact=folder)
            judges = [entry.judge, *([entry.second.judge] if entry.second else [])]
            first, *rest = (judge(pool.compute(worker, judge.reference.inputs)) for judge in judges)
            return next((each for each in rest if each.status == "mismatch"), first), loader
    except WorkerError as error:
        raise NotBuilt(str(entry.runtime.choice), Problem.of(error, "check")) from error
