"""`shapebench run`: build a model on each backend, check it, time it, and say which to use."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack, get_args

from shapebench.check.quality import QualityOptions, QualityThresholds
from shapebench.errors import Error, suggest
from shapebench.files import check_unread, check_writable
from shapebench.inputs.data import write_sets
from shapebench.inputs.options import File, InputOptions
from shapebench.inputs.plan import DEFAULT_REQUESTS, InputPlan, LoadedModel
from shapebench.inputs.source import find
from shapebench.limits import Limits
from shapebench.measure.engine import measure
from shapebench.measure.gate import Gate, GateOptions
from shapebench.measure.rows import Method
from shapebench.progress import Progress, silent
from shapebench.results.document import Interrupted, Result
from shapebench.tasks.steps import lossy, tuning, verdicts
from shapebench.tasks.steps.bench import at_least, open_workshop, resources_for
from shapebench.tasks.steps.lineup import Lineup, original_choice
from shapebench.tasks.steps.outcome import record
from shapebench.tasks.steps.profiling import add_profiles
from shapebench.workers.pool import DEFAULT_TIMEOUT_S
from shapebench.workers.probe import Survey, choices_from

QUICK = Method(launches=3, blocks=4)


class RunOptions(InputOptions, GateOptions, QualityOptions, total=False):
    pass


def run(
    model: File,
    *,
    backend: str | Sequence[str] | None = None,
    baseline: File | None = None,
    precision: str | Sequence[str] | None = None,
    variant: lossy.Variants = None,
    original: bool = True,
    dynamic: bool = True,
    quick: bool = False,
    launches: int | None = None,
    requests: int | None = None,
    warm_up: float = Method.warm_up_s,
    threads: int | None = None,
    concurrency: int = 1,
    tune: tuning.Goal | None = None,
    tune_time: float = 60,
    profile: bool = False,
    reference: str | None = None,
    tolerance: float | None = None,
    save_inputs: File | None = None,
    save_outputs: File | None = None,
    label: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: Progress = silent,
    **options: Unpack[RunOptions],
) -> Result:
    """Each keyword is the flag of the same name. The result's `failures` say if a check failed.

    Raises `Error` for bad input. On Ctrl-C, the `KeyboardInterrupt` has a `result` if any launch
    was completed.
    """
    at_least(1, launches=launches, requests=requests)
    at_least(0, tolerance=tolerance, warm_up=warm_up, tune_time=tune_time)
    precisions, variants = lossy.read_precisions(precision), lossy.read_variants(variant)
    _check_together(tune, baseline, bool(precisions or variants))
    for path in filter(None, (save_inputs, save_outputs)):
        check_writable(Path(path))
    gate, resources = Gate.of(options), resources_for(threads, concurrency)
    standards, limits = QualityThresholds.of(options), Limits.of(options.get("limit"))
    others = GateOptions.__annotations__ | QualityOptions.__annotations__
    inputs: Any = {name: value for name, value in options.items() if name not in others}
    method = dataclasses.replace(
        QUICK if quick else Method(),
        warm_up_s=warm_up,
        threads=resources.threads,
        concurrency=concurrency,
        seed=options.get("seed", 0),
        whole_replay=requests is not None,
    )
    method = dataclasses.replace(method, launches=launches or method.launches)
    choices = choices_from(backend)
    theirs = [original_choice(choices)] if original else []
    everyone = {str(choice): choice for choice in [*theirs, *choices] if choice}

    with open_workshop(resources, timeout, progress, reference) as workshop:
        survey = Survey(workshop.pool, list(everyone.values()))
        progress("Reading the model")
        subjects = _subjects(model, baseline, label, limits)
        subjects += [lossy.open_variant(subjects[0].source, *v, limits) for v in variants.items()]
        plan = InputPlan(
            subjects, inputs, "profile" if profile else "run", requests or DEFAULT_REQUESTS
        )
        read = [
            *(file for each in subjects for file in each.files),
            *plan.given.data,
            plan.given.log,
        ]
        for path in filter(None, (save_inputs, save_outputs)):
            check_unread(Path(path), read)
        if (save_inputs or save_outputs) and not (len(plan.traffic) == 1 and plan.traffic[0].fixed):
            raise Error("a golden set has one shape, not a sweep or a mix", "Save one at a time.")
        runtimes = survey.answers()
        one_shape = len(plan.traffic) == 1
        lineup = Lineup(workshop, plan, dynamic and not (quick and one_shape), tolerance)
        _save_golden_set(lineup, save_inputs, save_outputs)
        unconverted = list(_convert(lineup, precisions))
        heats = lineup.heats(runtimes, paired=baseline is not None)
        tuner = tune and tuning.Tuner(lineup, method, tune, tune_time)
        tuned = [each for heat in heats for each in tuner.tune(heat)] if tuner else []
        try:
            measure(workshop.pool, heats, method, progress)
            complete = True
        except KeyboardInterrupt:
            if not any(entry.visits for heat in heats for entry in heat.entries):
                raise
            complete = False
        result = record(lineup, heats, method)
        result.failures += unconverted
        try:
            if complete:
                lossy.add_losses(result, lineup, heats, standards)
            if complete and profile:
                add_profiles(result, lineup, heats)
        except KeyboardInterrupt:
            complete = False
        if baseline is None:
            verdicts.rank(result, tuning.tuning_claims(result, tuned))
        else:
            verdicts.apply_gate(result, lineup, gate)

    result.complete = complete
    if tune:
        tuning.add_tuning_advice(result, tuned, tune)
    verdicts.add_failures(result, gate, choices if backend else ())
    if not complete:
        result.warnings.insert(0, "Interrupted: these figures are from the completed launches.")
        raise Interrupted(result)
    return result


def _check_together(goal: str | None, baseline: File | None, variants: bool) -> None:
    if goal is not None and goal not in get_args(tuning.Goal):
        raise Error(f"--tune does not know '{goal}'", suggest(goal, get_args(tuning.Goal)))
    if goal and baseline is not None:
        raise Error("--tune and --baseline do not go together", "Tune first; gate with that -b.")
    if variants and baseline is not None:
        raise Error("--baseline takes no --precision or --variant", "Gate each model by itself.")


def _convert(lineup: Lineup, precisions: Sequence[str]) -> Iterator[str]:
    """A conversion that fails costs only its own rows. Yields why."""
    for name in precisions:
        try:
            lossy.add_converted(lineup, name)
        except Error as error:
            yield f"--precision {name}: {error.in_one_line()}"


def _subjects(
    model: File, baseline: File | None, label: str | None, limits: Limits
) -> list[LoadedModel]:
    sources = [find(model)]
    sources[0] = dataclasses.replace(sources[0], label=label or sources[0].label)
    if baseline is not None:
        # Under its own name it could be another entry's model in a suite.
        sources.append(dataclasses.replace(find(baseline), label=f"{sources[0].label}-old"))
    return [LoadedModel.open(source, limits) for source in sources]


def _save_golden_set(lineup: Lineup, inputs: File | None, outputs: File | None) -> None:
    """One file may take both. Random outputs would fail every later check, and are left out."""
    reference = lineup.cases[0][0].reference
    steady = [{n: a for n, a in s.items() if n not in reference.random} for s in reference.outputs]
    if inputs and outputs and Path(inputs).resolve() == Path(outputs).resolve():
        write_sets(Path(inputs), [o | i for i, o in zip(reference.inputs, steady, strict=True)])
        return
    for path, sets in ((inputs, reference.inputs), (outputs, steady)):
        if path:
            write_sets(Path(path), sets)
