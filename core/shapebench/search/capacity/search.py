"""From built rows to each backend's confirmed rate."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapebench.config.gate import GateConfig
from shapebench.config.timing import TimingConfig
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import RowSpec
from shapebench.search.capacity.confirmation import TIED, Confirmer, Trial, best_of, confirmed
from shapebench.search.capacity.survey import Surveyed, survey

LEAST_PATIENCE_S = 90


@dataclass(frozen=True)
class Search:
    """By backend, as it is typed."""

    surveyed: Mapping[str, Sequence[Surveyed]]
    predicted: Mapping[str, float]
    trials: Mapping[str, Sequence[Trial]]
    complete: bool


def search(
    rows: Sequence[RowSpec],
    gate: GateConfig,
    timing: TimingConfig,
    context: RunContext,
    builder: Builder,
    deadline: float,
) -> Search:
    """Ctrl-C keeps what has been confirmed."""
    surveyed, complete = survey(rows, gate, timing, context, builder)
    confirmer = Confirmer(
        gate, timing, context, max(timing.time_s or 0, LEAST_PATIENCE_S), deadline
    )
    predicted, trials = dict[str, float](), {name: list[Trial]() for name in surveyed}
    with contextlib.suppress(KeyboardInterrupt):
        ranked = {
            name: best_of([candidate for each in own for candidate in each.candidates], gate)
            for name, own in surveyed.items()
            if complete
        }
        predicted = {name: own[0][0] for name, own in ranked.items() if own}
        for place, name in enumerate(sorted(predicted, key=lambda name: -predicted[name])):
            # The more promising a backend, the larger its share of the time.
            share_s = (deadline - time.monotonic()) * 2 / (len(predicted) - place + 1)
            best = max((each.rate for each in map(confirmed, trials.values()) if each), default=0)
            for trial in confirmer.trials(ranked[name], time.monotonic() + share_s, best * TIED):
                trials[name].append(trial)
        return Search(surveyed, predicted, trials, complete)
    return Search(surveyed, predicted, trials, False)
