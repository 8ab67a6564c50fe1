"""Whether agreeing on an output proves anything."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapebench.arrays import Array
from shapebench.check.equivalence import Tolerance, difference, is_float

_CLEARANCE = 3


def is_alive(results: Sequence[Array], rule: Tolerance, should_move: bool = True) -> bool:
    """Whether zeros, or the answer to other inputs, would be caught. There is a result a set."""

    def passes(got: Array, want: Array) -> bool:
        if got.shape != want.shape:  # Its size follows the input's, which is no sign of life.
            common = min(got.size, want.size)
            got, want = got.ravel()[:common], want.ravel()[:common]
        return difference("", got, want, rule).error <= rule.limit

    if all(passes(_blank(array), array) for array in results):
        return False
    return not should_move or not all(itertools.starmap(passes, itertools.permutations(results, 2)))


def _blank(array: Array) -> Array:
    zeros = np.zeros_like(array)
    return np.where(np.isfinite(array), zeros, array) if is_float(array) else zeros


def is_tracked(got: Sequence[Array], want: Sequence[Array], rule: Tolerance) -> bool:
    """Whether these results are so close that zeros, or other sets' answers, are far worse.

    A loose rule cannot tell logits apart that share a large offset, but a row's own error may.
    """
    error = max(difference("", *pair, rule).error for pair in zip(got, want, strict=True))
    return is_alive(want, replace(rule, limit=_CLEARANCE * error))
