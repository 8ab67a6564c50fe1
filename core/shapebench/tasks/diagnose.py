"""`shapebench diagnose`: where a backend departs from the reference, or fails."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from shapebench.backend import Unsupported
from shapebench.backends import registry
from shapebench.check.bisection import Bisection, Kind, PieceRun
from shapebench.check.reference import ModelRunner, with_expected
from shapebench.errors import Error, listing
from shapebench.files import check_replaceable, replacing_folder
from shapebench.graph.nodes import label
from shapebench.inputs.data import write_sets
from shapebench.inputs.options import File, InputOptions
from shapebench.inputs.plan import InputPlan, LoadedModel
from shapebench.inputs.source import find
from shapebench.limits import Limits
from shapebench.measure.rows import NotBuilt, Problem
from shapebench.progress import Progress, silent
from shapebench.results.diagnosis import Diagnosis
from shapebench.tasks.steps import lossy
from shapebench.tasks.steps.bench import open_workshop, resources_for
from shapebench.tasks.steps.lineup import Case, Lineup
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import DEFAULT_TIMEOUT_S
from shapebench.workers.probe import BackendInfo, Survey

MODEL, INPUTS, OUTPUTS, README = "model.onnx", "inputs.npz", "outputs.npz", "README.txt"
CONTENTS = (MODEL, f"{MODEL}.data", INPUTS, OUTPUTS, README)

FINDINGS: dict[Kind, str] = {
    "operator": "A wrong operator: {backend} gets {nodes} wrong, even on the reference's inputs.",
    "fusion": "A fault in a fused group: {backend} gets {nodes} wrong together, and right apart.",
    "rounding": "No operator is wrong: the model amplifies rounding at {nodes}. The reference "
    "departs as far when its values there change in their last bits.",
    "failure": "{backend} fails on {nodes} alone.",
}


def diagnose(
    model: File,
    *,
    backend: str,
    out: File | None = None,
    dynamic: bool = False,
    precision: str | None = None,
    threads: int | None = None,
    reference: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputOptions],
) -> Diagnosis:
    """Each keyword is the flag of the same name. The result's `kind` is None if all is well."""
    choice, resources = registry.choose(backend), resources_for(threads)
    precisions = lossy.read_precisions(precision)
    with open_workshop(resources, timeout, progress, reference) as workshop:
        survey = Survey(workshop.pool, [choice])
        subject = LoadedModel.open(find(model), Limits.of(options.get("limit")))
        if out is not None:
            check_replaceable(Path(out), README, CONTENTS, keep=subject.source.path)
        lineup = Lineup(workshop, InputPlan([subject], options, "diagnose"), dynamic, tolerance)
        for name in precisions:
            lossy.add_converted(lineup, name)
        (runtime,) = survey.answers()
        if not runtime.probe.can_run:
            problem = Problem("unavailable", runtime.probe.problem, remedy=runtime.probe.remedy)
            raise NotBuilt(str(choice), problem)
        suspect = ModelRunner(workshop.pool, str(choice), resources.threads)
        for cases in lineup.cases:
            found = _examine(lineup, cases[-1], runtime, suspect, dynamic, out)
            if found.kind:
                break
    return found


def _examine(
    lineup: Lineup,
    case: Case,
    runtime: BackendInfo,
    suspect: ModelRunner,
    dynamic: bool,
    out: File | None,
) -> Diagnosis:
    shop, blueprint = lineup.workshop, case.blueprints[-1 if dynamic else 0]
    try:
        fixed = shop.suited(blueprint, runtime).fixed
    except Unsupported as error:
        raise NotBuilt(str(runtime.choice), Problem("unsupported", str(error))) from error
    search = Bisection(fixed.path, suspect, shop.runner, lineup.rule(case, runtime), shop.progress)
    found = Diagnosis(
        model=case.subject.source.label,
        workload=case.workload.traffic.id,
        backend=str(runtime.choice),
        version=runtime.probe.version,
        build=blueprint.build,
        graph_nodes=len(search.cutter.nodes),
        text=f"{runtime.choice} matches the reference: there is nothing to diagnose.",
    )
    suspect.open(fixed.path, fixed.inputs, fixed.outputs, shop.ranges(blueprint, fixed))
    if (place := _first_wrong(lineup, case, runtime, suspect, blueprint.kept is not None)) is None:
        golden = lineup.judge(case, runtime, with_expected(case.reference, case.workload))
        if (
            not case.subject.variant
            and (own := golden(case.reference.outputs)).status == "mismatch"
        ):
            found.kind, found.symptom = "model", f"mismatch: {own.reason}"
            found.text = (
                f"{runtime.choice} matches the reference, but the model itself departs from the "
                f"outputs that --inputs expects: {own.reason}."
            )
        return found
    sets = [*case.reference.inputs, *(case.second[1].inputs if case.second else ())]
    if (whole := search.whole(sets[place])).symptom is None:
        found.kind, found.symptom = "state", "mismatch"
        found.text = (
            f"{runtime.choice} is right on these inputs in a fresh session, and wrong after "
            "others: it keeps something from one request to the next, or it is erratic."
        )
    else:
        kind, piece = search.narrow(whole)
        found.kind, found.symptom = kind, f"{whole.symptom}: {whole.detail}"
        found.nodes, found.detail = [*map(label, piece.nodes)], piece.detail
        found.text = FINDINGS[kind].format(backend=runtime.choice, nodes=listing(found.nodes, 6))
        if out is not None:
            _write_case(Path(out), search, piece, found)
    found.builds = search.builds + 1
    return found


def _first_wrong(
    lineup: Lineup, case: Case, runtime: BackendInfo, suspect: ModelRunner, dynamic: bool
) -> int | None:
    """The input set to examine, as the sets run in turn in one session."""
    references = [case.reference, *([case.second[1]] if case.second and dynamic else [])]
    judges = [j for each in references for j in lineup.judge(case, runtime, each).by_set()]
    for place, judge in enumerate(judges):
        try:
            if judge(suspect.run(judge.reference.inputs)).status == "mismatch":
                return place
        except WorkerError as error:
            if error.kind == "usage":
                raise Error(str(error)) from None
            return place
    return None


def _write_case(folder: Path, search: Bisection, piece: PieceRun, found: Diagnosis) -> None:
    lines: Sequence[str] = [
        f"{found.backend} {found.version}, on a piece of {found.model} at {found.workload}",
        found.text,
        f"{piece.symptom}: {piece.detail}",
        "",
        f"{INPUTS} has the inputs of {MODEL} by name, and {OUTPUTS} the right outputs.",
        f"shapebench run {MODEL} --inputs {INPUTS} --inputs {OUTPUTS} -b {found.backend}",
    ]
    with replacing_folder(folder) as draft:
        search.write(piece.nodes, draft / MODEL)
        write_sets(draft / INPUTS, [piece.feeds])
        write_sets(draft / OUTPUTS, [piece.want])
        (draft / README).write_text("\n".join(lines) + "\n", encoding="utf-8")
    found.path = str(folder)
