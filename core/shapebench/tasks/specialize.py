"""`shapebench specialize`: static clones for the hot shapes of real traffic, where they pay."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from shapebench.backend import Feature
from shapebench.backends import registry
from shapebench.deploy.bundle import BUNDLE, FALLBACK, clone_folder
from shapebench.errors import Error
from shapebench.files import MB, check_replaceable, replacing_folder
from shapebench.inputs.options import File, InputOptions, Typed
from shapebench.inputs.plan import DEFAULT_REQUESTS, InputPlan, LoadedModel
from shapebench.inputs.source import find
from shapebench.inputs.workload import WorkloadData
from shapebench.limits import Limits, parse_bytes
from shapebench.measure.engine import measure
from shapebench.measure.ratios import apply_holm
from shapebench.measure.rows import Entry, Heat, Method, NotBuilt, Problem
from shapebench.measure.summary import summarize
from shapebench.progress import Progress, silent
from shapebench.results.document import Coverage, Recommendation, Result, Specialization
from shapebench.results.specialization import outcome_text
from shapebench.tasks.specializing.demand import ShapeCost, demands, hottest
from shapebench.tasks.specializing.padding import Padder, PadOptions
from shapebench.tasks.specializing.selection import Selection, select
from shapebench.tasks.specializing.yard import Yard
from shapebench.tasks.steps import verdicts
from shapebench.tasks.steps.bench import at_least, open_workshop, resources_for
from shapebench.tasks.steps.lineup import Lineup
from shapebench.tasks.steps.outcome import record
from shapebench.workers.pool import DEFAULT_TIMEOUT_S
from shapebench.workers.probe import BackendInfo, Survey, choices_from

SURVEY_LAUNCHES = 2
SHORTEST_REPLAY_MS, MOST_LAPS = 500, 50
MOST_COVERAGE = 100
MOST_CLONES = 64


def specialize(
    model: File,
    *,
    out: File,
    backend: str | None = None,
    fallback: str | None = None,
    max_clones: int = 4,
    max_size: int | str | None = None,
    pad: str | None = None,
    pad_value: Typed = None,
    pad_side: str = "right",
    accept_drift: bool = False,
    launches: int | None = None,
    requests: int | None = None,
    threads: int | None = None,
    reference: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[InputOptions],
) -> Result:
    """Write a bundle that `shapebench.load` opens. Each keyword is the flag of the same name.

    The result's `specialization` has the choices and the gains. A bundle with wrong outputs is
    not written.
    """
    at_least(2, launches=launches)
    at_least(1, requests=requests)
    at_least(0, max_clones=max_clones, tolerance=tolerance)
    if max_clones > MOST_CLONES:
        raise Error(f"--max-clones {max_clones} is too many", f"Give {MOST_CLONES} or fewer.")
    most_bytes = math.inf if max_size is None else parse_bytes(max_size, "--max-size", MB)
    resources, folder = resources_for(threads), Path(out)
    method = Method(launches or Method.launches, threads=resources.threads)
    method = dataclasses.replace(method, whole_replay=requests is not None)
    choices = _choices(backend, fallback)
    with open_workshop(resources, timeout, progress, reference) as workshop:
        survey = Survey(workshop.pool, choices)
        subject = LoadedModel.open(find(model), Limits.of(options.get("limit")))
        ours = [BUNDLE, FALLBACK, *map(clone_folder, range(MOST_CLONES))]
        check_replaceable(folder, BUNDLE, ours, keep=subject.source.path)
        plan = InputPlan([subject], options, "specialize", requests or DEFAULT_REQUESTS)
        lineup = _lineup_for_a_mix(Lineup(workshop, plan, True, tolerance))
        padder = None
        if pad and lineup.kept:
            typed = PadOptions(pad, pad_value, pad_side, accept_drift)
            padder = Padder(lineup, lineup.cases[0][0], lineup.kept, typed)
        runtimes = _usable(survey.answers(), named=bool(backend or fallback))
        surveyed, best = _fastest(lineup, runtimes[-1:] if fallback else runtimes, method)
        if best.artifact and best.artifact.size > most_bytes:
            cause = f"the fallback alone is {best.artifact.size / MB:.4g} MB"
            raise Error(f"{cause}, over --max-size {max_size}", "Allow at least that much.")

        wanted, clones_on = demands(surveyed, best), runtimes[0] if backend else best.runtime
        method = dataclasses.replace(method, whole_replay=True)
        yard = Yard(lineup, _lengthened(surveyed, wanted), best, clones_on, method, padder)
        selection = select(yard, wanted, padder, max_clones, most_bytes)
        result = _proof(lineup, yard, selection, method)
        if selection.taken and result.comparisons[0].verdict == "slower":
            selection = selection.without_clones("the bundle was slower with its clones")
            result = _proof(lineup, yard, selection, method)
        wrong = [row for row in result.rows if row.status == "mismatch"]
        result.failures += [f"{row.id}: mismatch: {row.problem}" for row in wrong]
        try:
            if not wrong:
                with replacing_folder(folder) as draft:
                    yard.contents(selection.taken).write(draft)
        except Error as error:  # A full disk must not cost what was measured.
            result.failures.append(error.cause)

    result.specialization = Specialization(
        path=str(folder),
        backend=str(clones_on.choice),
        fallback=str(best.runtime.choice),
        coverage=_coverage(wanted, plan),
        estimated_gain=selection.estimated_gain,
        clones=[each.record for each in selection.candidates],
        predicted_gain=selection.predicted_gain,
        measured_gain=1 - result.comparisons[0].ratio,
        padding_drift=padder.drift if padder else None,
    )
    _advise(result)
    result.failures += _faults(result.specialization, named=backend is not None)
    return result


def _choices(backend: str | None, fallback: str | None) -> list[registry.BackendSpec]:
    """The clones' backend first, and the fallback's last."""
    choices = [registry.choose(text) for text in (backend, fallback) if text]
    if elsewhere := [choice for choice in choices if registry.PYTHON in choice.options]:
        cause = f"{elsewhere[0]} runs in another environment, and a bundle is one process"
        raise Error(cause, "Install shapebench there, and run it from there.")
    return choices or choices_from(None)


def _lineup_for_a_mix(lineup: Lineup) -> Lineup:
    if len(lineup.workloads) > 1 or lineup.workloads[0].replay is None:
        remedy = "Give --workload FILE, --inputs FOLDER or one range, as in --dim seq=8..128."
        raise Error("`specialize` needs traffic, not single shapes", remedy)
    if lineup.kept is None:
        raise Error("the model's shapes are all fixed", "`shapebench build` builds it as it is.")
    del lineup.cases[0][0].blueprints[:-1]
    return lineup


def _usable(runtimes: Sequence[BackendInfo], named: bool) -> list[BackendInfo]:
    usable = [each for each in runtimes if each.probe.can_run and each.ahead_of_time]
    for each in runtimes if named else ():
        if each not in usable:
            why = each.probe.problem or "it builds nothing that could be kept"
            raise NotBuilt(str(each.choice), Problem("unavailable", why, remedy=each.probe.remedy))
    if named and Feature.DYNAMIC_SHAPES not in usable[-1].features:
        cause = f"{usable[-1].choice} takes no dynamic shapes, so it cannot be the fallback"
        raise Error(cause, "Name one that does, as in --fallback onnxruntime.")
    if named and usable[0].precision != usable[-1].precision:
        cause = f"{usable[0].choice} and {usable[-1].choice} compute at different precisions"
        raise Error(cause, "Give both the same, so that the gain is the shapes' alone.")
    return [each for each in usable if named or Feature.DYNAMIC_SHAPES in each.features]


def _fastest(lineup: Lineup, runtimes: Sequence[BackendInfo], method: Method) -> tuple[Heat, Entry]:
    """The dynamic builds on the whole mix, and the best of them."""
    (heat,) = lineup.heats(runtimes)
    heat.prewarmed, method = True, dataclasses.replace(method, launches=SURVEY_LAUNCHES)
    measure(lineup.workshop.pool, [heat], method, lineup.workshop.progress)
    rows = {entry: summarize(entry, heat, method, "", 1) for entry in heat.entries}
    if right := [e for e, row in rows.items() if row.time_ms and row.status != "mismatch"]:
        return heat, min(right, key=lambda entry: rows[entry].time_ms or 0)
    row = rows[heat.entries[0]]
    raise NotBuilt(row.name, Problem(row.status, row.problem or "", remedy=row.remedy))


def _lengthened(surveyed: Heat, wanted: Sequence[ShapeCost]) -> WorkloadData:
    """For a quick model, the replay several times over: a short one would be mostly noise."""
    laps = min(MOST_LAPS, math.ceil(SHORTEST_REPLAY_MS / sum(each.total_ms for each in wanted)))
    replay = list(surveyed.workload.replay or ())[: surveyed.replayed]
    return dataclasses.replace(surveyed.workload, replay=replay * laps)


def _proof(lineup: Lineup, yard: Yard, selection: Selection, method: Method) -> Result:
    """A fresh replay, as the trial that chose the clones would flatter them."""
    result = record(lineup, [yard.race(selection.taken, "Replaying the bundle")], method)
    alone, bundle = result.rows
    claim = verdicts.pairing_for(result, result.workloads[0]).claim(bundle, alone, "baseline")
    result.comparisons = apply_holm([claim] if claim else [])
    return result


def _coverage(wanted: Sequence[ShapeCost], plan: InputPlan) -> list[Coverage]:
    hot = hottest(wanted)
    requests, ms = sum(each.count for each in hot), sum(each.total_ms for each in hot)
    counts = itertools.accumulate(each.count * each.exact / requests for each in hot)
    times = itertools.accumulate(each.exact_ms / ms for each in hot)
    return [
        Coverage(shape=plan.signature.label(d.point), requests=n, time=t)
        for d, n, t in zip(hot[:MOST_COVERAGE], counts, times, strict=False)
    ]


def _faults(found: Specialization, named: bool) -> list[str]:
    """The bundle is sound without such clones, but the user must not miss them."""
    unweighed = [clone for clone in found.clones if not clone.comparison]
    in_vain = named and len(unweighed) == len(found.clones)
    faulty = [c for c in unweighed if in_vain or (c.refusal or "").startswith("mismatch")]
    return [f"the clone for {clone.shape}: {clone.refusal}" for clone in faulty]


def _advise(result: Result) -> None:
    (alone, bundle), (text, *details) = result.rows, outcome_text(result)
    result.recommendations = [
        Recommendation(
            model=alone.model,
            workload=alone.workload,
            baseline=alone.id,
            use=[] if result.failures else [bundle.id],
            text=text,
            details=details,
        )
    ]
