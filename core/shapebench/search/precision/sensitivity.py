"""What each layer loses alone, and which mixes are worth building. It sees no judging sample."""

import bisect
import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from shapebench.analysis.quality import quality_of
from shapebench.arrays import Arrays
from shapebench.check.runner import ModelRunner
from shapebench.check.tapped import saved
from shapebench.config.quality import QualityThresholds
from shapebench.graph.int8.mixing import SWITCHES, with_switches
from shapebench.graph.load import load
from shapebench.results.document import Quality
from shapebench.search.precision.calibration import Calibrated

MOST_FOR_RANKING = 16
LOSS_MULTIPLES = (0.5, 1, math.inf, 0.75, 0.2, 1.7, 3)
"""Of the loss of the mix that is expected just to hold, from the most useful to the least."""
ALIKE = 0.04
"""Mixes whose shares of the work are closer than this are not both built."""


class Mixer:
    """Runs any mix in one session, rounding as int8 would but computing in fp32."""

    def __init__(self, calibrated: Calibrated, sets: Sequence[Arrays], runner: ModelRunner) -> None:
        with_switches(model := load(calibrated.graph), calibrated.layers)
        self._names, self._sets, self._runner = list(calibrated.layers), sets, runner
        self._file = saved(model, runner)
        self._exact: list[Arrays] = []

    def sample_s(self) -> float:
        self._run((), self._sets[:1])
        start = time.monotonic()
        self._run((), self._sets[:3])
        return (time.monotonic() - start) / len(self._sets[:3])

    def quality(self, names: Collection[str], count: int, standard: QualityThresholds) -> Quality:
        sets = self._sets[:count]
        self._exact += self._run((), sets[len(self._exact) :])
        return quality_of(self._run(names, sets), self._exact[:count], sets, standard)

    def _run(self, names: Collection[str], sets: Sequence[Arrays]) -> list[Arrays]:
        switches = {SWITCHES: np.isin(self._names, list(names))}
        return self._runner.run(self._file, [feeds | switches for feeds in sets]) if sets else []


def layer_losses(
    mixer: Mixer, names: Sequence[str], count: int, deadline: float
) -> dict[str, float]:
    """Those that there is no time for are left out."""

    def loss(name: str) -> float:
        found = mixer.quality([name], min(count, MOST_FOR_RANKING), QualityThresholds())
        kept = found.agreement if found.cosine is None else found.cosine
        return max(0, 1 - (kept or 0)) + bool(found.lost_channels)

    in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, names)
    return {name: loss(name) for name in in_time}


def cheapest_first(losses: Mapping[str, float], work: Mapping[str, float]) -> list[str]:
    """By the loss for the work that int8 speeds up."""
    return sorted(work, key=lambda name: losses.get(name, math.inf) / max(work[name], 1e-9))


def ladder(
    order: Sequence[str],
    losses: Mapping[str, float],
    work: Mapping[str, float],
    holds: Callable[[Sequence[str]], bool],
) -> list[int]:
    """How many of `order` to quantize in each candidate, the most useful first."""
    counts = range(1, len(order) + 1)
    expected = max(1, bisect.bisect(counts, False, key=lambda count: not holds(order[:count])))
    # Rounding errors are independent, so their losses add up.
    totals = np.cumsum([losses.get(name, 1) + 1e-15 for name in order])
    shares, found = np.cumsum([work[name] for name in order]), list[int]()
    for multiple in LOSS_MULTIPLES:
        count = max(1, int(np.searchsorted(totals, multiple * totals[expected - 1], "right")))
        is_new = all(abs(shares[count - 1] - shares[other - 1]) > ALIKE for other in found)
        found += [count] * (is_new or (count == len(order) and count not in found))
    return found
