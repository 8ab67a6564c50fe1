"""`shapebench diagnose`: where a backend departs from the reference, or fails."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from shapebench import shell
from shapebench.arrays import Arrays
from shapebench.backend import Unsupported
from shapebench.backends import registry
from shapebench.check.bisection import Bisection, Kind, PieceRun
from shapebench.check.runner import ModelRunner
from shapebench.config.config import DEFAULT_TIMEOUT_S, Config, parse_reference
from shapebench.config.hosts import one_host
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import File, InputKeywords, Texts, refuse_unknown
from shapebench.config.models import ModelsConfig
from shapebench.config.threads import Counts, one_count
from shapebench.errors import Error, listing
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import prepare_cases
from shapebench.experiment.context import RunContext, open_context
from shapebench.experiment.precision import convert_last
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import RowSpec
from shapebench.files import check_replaceable, replacing_folder
from shapebench.graph.nodes import label
from shapebench.inputs.data import write_sets
from shapebench.inputs.model import ModelFile
from shapebench.progress import Progress, silent
from shapebench.results.diagnosis import Diagnosis
from shapebench.workers.client import WorkerError

MODEL, INPUTS, OUTPUTS, README = "model.onnx", "inputs.npz", "outputs.npz", "README.txt"
CONTENTS = (MODEL, f"{MODEL}.data", INPUTS, OUTPUTS, README)

TEXTS: dict[Kind, str] = {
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
    on: Texts = None,
    threads: Counts = None,
    reference: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputKeywords],
) -> Diagnosis:
    """Each keyword is the flag of the same name. The result's `kind` is None if all is well."""
    refuse_unknown(options, diagnose, InputKeywords)
    config = Config(
        command=("diagnose", "-b", backend),
        models=ModelsConfig.parse(model, precision),
        inputs=InputConfig.parse(options),
        backends=(registry.choose(backend),),
        host=one_host(on, "`diagnose`"),
        threads=one_count(threads, "diagnose"),
        reference=parse_reference(reference),
        tolerance=tolerance,
        timeout=timeout,
        guess_kept_sizes=True,
    )
    with open_context(config, progress) as context, Builder(context) as builder:
        return _diagnose(dynamic, None if out is None else Path(out), context, builder)


def _diagnose(dynamic: bool, out: Path | None, context: RunContext, builder: Builder) -> Diagnosis:
    if out is not None:
        check_replaceable(out, README, CONTENTS, keep=context.subject.source.path)
    originals = prepare_cases(context, builder, static=not dynamic, dynamic=dynamic)
    cases, _ = convert_last(originals, context, builder)
    (backend,) = context.backends
    if not (probe := backend.probe).can_run:
        problem = Problem("unavailable", probe.problem, remedy=probe.remedy)
        raise NotBuilt(str(backend.spec), problem)
    suspect = ModelRunner(context.pool, backend.spec, context.resources.threads)
    for case in cases:
        found = _examine(RowSpec.of(case, backend, case.main_graph), suspect, out, context, builder)
        if found.kind:
            break
    return found


def _examine(
    row: RowSpec, suspect: ModelRunner, out: Path | None, context: RunContext, builder: Builder
) -> Diagnosis:
    backend, case = row.backend.spec, row.case
    try:
        graph = builder.adapted(row.graph, row.backend)
    except Unsupported as error:
        raise NotBuilt(str(backend), Problem("unsupported", str(error))) from error
    search = Bisection(graph.path, suspect, context.reference, row.checker.rule, context.progress)

    def diagnosis(text: str, **found: Any) -> Diagnosis:
        return Diagnosis(
            model=case.model.label,
            workload=case.id,
            backend=str(backend),
            version=row.backend.probe.version,
            build=row.graph.kind,
            graph_nodes=len(search.cutter.nodes),
            builds=search.builds + 1,
            text=text,
            **found,
        )

    file = ModelFile(graph.path, graph.inputs, graph.outputs, builder.ranges(row.graph, graph))
    if (feeds := _first_wrong(row, suspect, file)) is None:
        if (own := row.checker(case.reference.outputs)).status != "mismatch":
            return diagnosis(f"{backend} matches the reference: there is nothing to diagnose.")
        text = (
            f"{backend} matches the reference, but the model itself departs from the outputs that "
            f"--inputs expects: {own.reason}."
        )
        return diagnosis(text, kind="model", symptom=f"mismatch: {own.reason}")
    if (whole := search.whole(feeds)).symptom is None:
        text = (
            f"{backend} is right on these inputs in a fresh session, and wrong after others: it "
            "keeps something from one request to the next, or it is erratic."
        )
        return diagnosis(text, kind="state", symptom="mismatch")
    kind, piece = search.narrow(whole)
    nodes = [label(node) for node in piece.nodes]
    found = diagnosis(
        TEXTS[kind].format(backend=backend, nodes=listing(nodes, 6)),
        kind=kind,
        symptom=f"{whole.symptom}: {whole.detail}",
        nodes=nodes,
        detail=piece.detail,
        path=out and str(out),
    )
    if out is not None:
        _write_case(out, search, piece, found)
    return found


def _first_wrong(row: RowSpec, suspect: ModelRunner, file: ModelFile) -> Arrays | None:
    """The input set to examine, as the sets run in turn in one session."""
    whole = [row.case.checker(row.case.reference, row.backend.precision), row.second_checker]
    for checker in (one for each in whole if each for one in each.by_set()):
        (feeds,) = checker.reference.inputs
        try:
            # A model that amplifies rounding is among the causes to be named.
            if replace(checker, sensitivity=None)(suspect.run(file, [feeds])).status == "mismatch":
                return feeds
        except WorkerError as error:
            if error.kind == "usage":
                raise Error(str(error)) from None
            return feeds
    return None


def _write_case(folder: Path, search: Bisection, piece: PieceRun, found: Diagnosis) -> None:
    backend = shell.quote(found.backend)
    lines: Sequence[str] = [
        f"{found.backend} {found.version}, on a piece of {found.model} at {found.workload}",
        found.text,
        f"{piece.symptom}: {piece.detail}",
        "",
        f"{INPUTS} has the inputs of {MODEL} by name, and {OUTPUTS} the right outputs.",
        f"shapebench run {MODEL} --inputs {INPUTS} --inputs {OUTPUTS} -b {backend}",
    ]
    with replacing_folder(folder) as draft:
        search.write(piece.nodes, draft / MODEL)
        write_sets(draft / INPUTS, [piece.feeds])
        write_sets(draft / OUTPUTS, [piece.want])
        (draft / README).write_text("\n".join(lines) + "\n", encoding="utf-8")
