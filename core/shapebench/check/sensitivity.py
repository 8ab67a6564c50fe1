"""Outputs that the last bits of the inputs decide, as a vocoder's phase does its waveform.

No two runtimes agree on those, and neither does one with its own optimizations.
"""

import logging
from collections.abc import Collection

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.check.equivalence import FLOOR, Tolerance, difference, is_float, rms_error
from shapebench.check.runner import ModelRunner
from shapebench.inputs.model import ModelFile
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import WorkerPool

LAST_BITS = 1e-6
MOVED_SHARE = 0.1
"""Fewer values than this move at a near tie, which can be checked."""
LEEWAY = 5
"""A row may be this many times as far off as the reference is from itself."""
MOST_NUDGES = 3
"""How far that is varies from one to the next."""

logger = logging.getLogger(__name__)


def nudged(feeds: Arrays, names: Collection[str], seed: int = 0) -> Arrays:
    """Those of these inputs that have last bits to change. Whole numbers may be categories."""
    random = np.random.default_rng(seed)

    def moved(array: Array) -> Array:
        other = array * (1 + LAST_BITS * random.normal(size=array.shape))
        return np.where(array % 1, other, array).astype(array.dtype)

    floats = (name for name in names if feeds[name].dtype.kind == "f")
    return {name: moved(feeds[name]) for name in floats if (feeds[name] % 1).any()}


class Sensitivity:
    """Asked only about outputs that differ, so most runs never start its worker."""

    def __init__(self, file: ModelFile, pool: WorkerPool) -> None:
        self._file, self._runner = file, ModelRunner(pool)
        self._runs: dict[tuple[int, int | None], tuple[Arrays, Arrays]] = {}

    def chaotic(self, feeds: Arrays, got: Arrays, want: Arrays, rule: Tolerance) -> list[str]:
        """The outputs that are off by no more than the reference itself can be."""
        errors = {name: difference(name, got[name], want[name], rule).error for name in want}
        off = [name for name in want if rule.limit < errors[name] < np.inf and is_float(want[name])]
        if not off or not nudged(feeds, feeds):
            return []

        def explains(name: str) -> bool:
            own = rms_error(got[name].astype(float), want[name].astype(float))
            first = self._run(feeds)[name].astype(float)
            for seed in range(MOST_NUDGES):
                second = self._run(feeds, seed)[name].astype(float)
                if first.shape != second.shape or _moved(first, second, rule) <= MOVED_SHARE:
                    return False
                if own <= LEEWAY * rms_error(second, first):
                    return True
            return False

        try:
            return list(filter(explains, off))
        except WorkerError as error:
            logger.info("The reference did not run again: %s", error)
            return []

    def close(self) -> None:
        self._runner.close()

    def _run(self, feeds: Arrays, seed: int | None = None) -> Arrays:
        """Every row asks about the same sets. Each is held, so no other can come to have its id."""
        if (key := (id(feeds), seed)) not in self._runs:
            changes = {} if seed is None else nudged(feeds, feeds, seed)
            self._runs[key] = feeds, self._runner.run(self._file, [feeds | changes])[0]
        return self._runs[key][1]


def _moved(first: Array, second: Array, rule: Tolerance) -> float:
    """The share of the values. Each also has its own scale, or one spike would hide the others."""
    scale = np.maximum(abs(first), max(float(np.median(abs(first))), FLOOR))
    allowed = np.minimum(rule.allowance(first), rule.limit * scale)
    return float(np.mean(abs(first - second) > allowed))
