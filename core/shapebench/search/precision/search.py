"""From the user's samples to a frontier, and the candidate that is to be measured afresh."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.margins import as_if_from, decisions_needed, with_margin
from shapebench.analysis.quality import shortfalls
from shapebench.arrays import Arrays
from shapebench.check.original import run_original_on
from shapebench.check.runner import ModelRunner
from shapebench.check.tapped import saved
from shapebench.config.quality import AutoPrecision, QualityThresholds
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload
from shapebench.experiment.context import RunContext
from shapebench.experiment.precision import (
    ENOUGH_TO_SPLIT,
    as_variant,
    cannot_convert,
    check_convertible,
    fitting,
    graph_to_convert,
    nothing_converted,
    samples_of,
    split_samples,
)
from shapebench.experiment.rows import BuiltRow
from shapebench.findings.finding import Failure
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import LayerLoss, PrecisionMix, PrecisionSearch, Quality
from shapebench.search.precision.calibration import Calibrated, calibrate
from shapebench.search.precision.sensitivity import Mixer, cheapest_first, ladder, layer_losses
from shapebench.search.precision.trials import Trial, Trier
from shapebench.workers.client import WorkerError

AUTO = "auto"
MOST_FOR_SEARCH = 100
RANKING_SHARE, LOCATING_SHARE = 0.05, 0.1
"""Of the time."""


@dataclass(frozen=True)
class Searched:
    record: PrecisionSearch
    winner: BuiltRow | None = None
    quality: Quality | None = None
    last_trial: GroupSamples | None = None
    complete: bool = True


@dataclass(frozen=True)
class _Plan:
    calibrated: Calibrated
    order: Sequence[str]
    losses: Mapping[str, float]
    counts: Sequence[int]
    sample_s: float


def check_searchable(cases: Sequence[ModelWorkload], context: RunContext) -> None:
    """Before anything is built."""
    context.require_times("--precision auto")
    if len({case.id for case in cases}) > 1:
        raise Error("--precision auto takes one workload, not a sweep", "Give one size or count.")
    if (
        count := len(samples_of(cases[0])) * bool(cases[0].workload.traffic.samples)
    ) < ENOUGH_TO_SPLIT:
        cause = (
            f"--precision auto needs {ENOUGH_TO_SPLIT} different samples or more, and has {count}"
        )
        raise Error(cause, "Give a folder of a few hundred with --inputs, and no lower --requests.")
    check_convertible(context.subject, AUTO, context)


def search(
    baseline: BuiltRow, auto: AutoPrecision, context: RunContext, builder: Builder
) -> Searched:
    """`baseline` is a row of the user's model that runs. Ctrl-C keeps the candidates so far."""
    deadline, case = time.monotonic() + auto.seconds, baseline.spec.case
    seen, unseen = (fitting(sets, case) for sets in split_samples(case, MOST_FOR_SEARCH))
    plan = _plan(case, seen, len(unseen), auto, context, builder)
    # Until a candidate has been tried, the planning tells roughly what one takes.
    each_s = (time.monotonic() - (deadline - auto.seconds)) / 2
    judged_on = run_original_on(context.reference, case.model, case.workload, unseen)
    trier = Trier(baseline, judged_on, auto.standard, plan.sample_s, context, builder)

    trials, wanted, complete = dict[int, Trial](), plan.counts, True
    room = max(1, _room(deadline, each_s))
    try:
        # From the fewest layers to the most, leaving out the least useful as the time requires.
        while left := [each for each in wanted if each > max(trials, default=0)][:room]:
            start, count = time.monotonic(), min(left)
            context.progress(f"Trying {count} of {len(plan.order)} layers in int8")
            file = saved(plan.calibrated.mixed(plan.order[:count]), context.reference)
            trials[count] = trier(as_variant(case.model, file.path, AUTO))
            if (quality := trials[count].quality) and not _keeps(quality, auto.standard):
                # No bolder one can be chosen now. Full int8 still shows where the frontier ends.
                wanted = [each for each in wanted if each <= count or each == len(plan.order)]
            room = _room(deadline, time.monotonic() - start)
    except KeyboardInterrupt:
        if not trials:
            raise
        wanted, complete = list(trials), False
    return _outcome(
        replace(plan, counts=wanted), trials, auto.standard, len(seen), len(unseen), complete
    )


def _plan(
    case: ModelWorkload,
    sets: Sequence[Arrays],
    judged: int,
    auto: AutoPrecision,
    context: RunContext,
    builder: Builder,
) -> _Plan:
    graph, model = (
        graph_to_convert([case], True, context, builder, auto.save is not None),
        case.model,
    )
    sets = [{port.name: feeds[port.name] for port in graph.inputs} for feeds in sets]
    deadline = time.monotonic() + auto.seconds
    runner = ModelRunner(context.pool.local, threads=context.pool.local.host.fast_cores())
    try:
        calibrated = calibrate(
            graph.path, sets[: max(ENOUGH_TO_SPLIT, len(sets) * 2 // 3)], runner, context
        )
        if not (names := list(calibrated.layers)):
            raise nothing_converted(model, "int8")
        # The last samples have not calibrated, and so show what is lost beyond the ranges.
        context.progress(f"Finding what each of {len(names)} layers loses")
        sample_s = (mixer := Mixer(calibrated, sets[::-1], runner)).sample_s()

        def affordable(share: float, runs: float, fewest: int) -> int:
            return max(fewest, int(share * auto.seconds / runs / sample_s))

        def holds(some: Sequence[str]) -> bool:
            count = affordable(LOCATING_SHARE, 1 + math.log2(len(names)), ENOUGH_TO_SPLIT)
            return _keeps(
                as_if_from(mixer.quality(some, count, auto.standard), judged), auto.standard
            )

        count = affordable(RANKING_SHARE, len(names), 1)
        losses = layer_losses(mixer, names, count, max(deadline, time.monotonic() + 5))
        order = cheapest_first(losses, calibrated.work)
        return _Plan(
            calibrated, order, losses, ladder(order, losses, calibrated.work, holds), sample_s
        )
    except WorkerError as error:
        raise cannot_convert(model, "int8", error) from error
    finally:
        runner.close()


def _room(deadline: float, each_s: float) -> int:
    """How many more candidates there is time for."""
    return max(0, int((deadline - time.monotonic()) / each_s))


def _keeps(quality: Quality, standard: QualityThresholds) -> bool:
    return not _shortfalls(quality, standard)


def _shortfalls(quality: Quality | None, standard: QualityThresholds) -> list[Failure]:
    return list(shortfalls("", with_margin(quality), standard)) if quality else []


def _outcome(
    plan: _Plan,
    trials: Mapping[int, Trial],
    standard: QualityThresholds,
    searched: int,
    judged: int,
    complete: bool,
) -> Searched:
    """A candidate counts only if every more careful one has held too. Trying several then adds
    no chance that one passes by luck.
    """
    work, mixes, eligible, unbroken = plan.calibrated.work, [], dict[int, Trial](), True
    for place, (count, trial) in enumerate(trials.items()):
        holds = trial.quality and _keeps(trial.quality, standard)
        unbroken &= holds is not False
        eligible |= {place: trial} if holds and unbroken else {}
        mixes.append(
            PrecisionMix(
                fp32_layers=list(reversed(plan.order[count:])),
                int8_work=sum(work[name] for name in plan.order[:count]),
                speeds=trial.speeds,
                backend=trial.backend,
                quality=trial.quality,
                holds=bool(holds and unbroken),
                shortfalls=[each.seen() for each in _shortfalls(trial.quality, standard)],
            )
        )
    best = max(eligible, key=lambda p: max(filter(None, eligible[p].speeds.values())), default=None)
    qualities = [each.quality for each in mixes if each.quality]
    record = PrecisionSearch(
        baseline=next(iter(trials.values())).baseline,
        search_samples=searched,
        judged_samples=judged,
        samples_needed=decisions_needed(qualities[0], standard) if qualities else None,
        layers=[
            LayerLoss(name=n, loss=plan.losses.get(n), work=work[n]) for n in reversed(plan.order)
        ],
        mixes=mixes,
        untried=len(plan.counts) - len(trials),
        fastest=best,
    )
    last = list(trials.values())[-1].samples
    if best is None:
        return Searched(record, last_trial=last, complete=complete)
    return Searched(record, eligible[best].fastest, eligible[best].quality, last, complete)
