"""Discrete outputs may differ where the reference is at a near tie or on a rounding edge."""

import contextlib
import functools
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array, Arrays, dtype_name
from shapebench.check.equivalence import Tolerance, is_float
from shapebench.check.runner import ModelRunner
from shapebench.check.tapped import saved
from shapebench.errors import Error
from shapebench.graph import noise
from shapebench.graph.dataflow import Dataflow
from shapebench.inputs.model import ModelFile
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import WorkerPool

DRAWS_TO_MOVE, MOST_DRAWS = 24, 96
"""A value that has not moved after the first count is at no tie."""
FEWEST_DRAWS, SECONDS = 8, 30.0
"""After that count, it gives up after that time."""
CROWDED = 0.75
"""A value that moves in this share of the draws has more equals than they can all show."""
FEWEST_FOR_A_SHIFT = 16
QUANTIZED_MARGIN = 0.03
_TOO_FINE = "by steps too fine to tell from rounding"
_TOO_SLOW = "its outputs differ, and the model is too slow to tell whether only at near ties"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Excused:
    outputs: Arrays
    """With the reference's values in the place of those that a tie explains."""
    ties: int = 0
    doubt: str = ""
    """Why they can only be taken on trust."""


class NearTies:
    """Asked only about outputs that differ, so most runs never start its worker."""

    def __init__(self, graph: Callable[[], ir.Model], pool: WorkerPool) -> None:
        self._graph, self._runner = graph, ModelRunner(pool)

    def excuse(
        self,
        feeds: Arrays,
        got: Arrays,
        want: Arrays,
        rule: Tolerance,
        quantized: bool,
        passes: Callable[[Arrays], bool],
    ) -> Excused | None:
        """None if no rounding error before a discrete step could make `want` into `got`."""
        draws = self._draws(feeds, rule.margin, max(rule.margin, QUANTIZED_MARGIN * quantized))
        if (exact := next(draws, None)) is None:
            return None
        tallies = {name: _Tally(got[name], want[name], exact[name], rule) for name in want}

        def excused(where: Callable[[_Tally], Array]) -> Excused | None:
            outputs = {name: each.mended(where(each)) for name, each in tallies.items()}
            ties = sum(each.changed(outputs[name]) for name, each in tallies.items())
            shifted = (name for name, each in tallies.items() if each.is_shifted)
            doubt = next(
                (f"most of '{name}' is off to one side, {_TOO_FINE}" for name in shifted), ""
            )
            return Excused(outputs, ties, doubt) if passes(outputs) else None

        deadline = time.monotonic() + SECONDS
        for count, outputs in enumerate(itertools.islice(draws, MOST_DRAWS), 1):
            for name, tally in tallies.items():
                tally.add(outputs[name])
            if found := excused(lambda each: each.explained):
                return found
            if count == DRAWS_TO_MOVE and not excused(lambda each: each.moves > 0):
                return None
            if count >= FEWEST_DRAWS and time.monotonic() > deadline:
                # So few draws can only show that an output has no ties at all.
                found = excused(lambda each: np.asarray(each.moves.any()))
                return found and Excused(found.outputs, doubt=_TOO_SLOW)
        found = excused(lambda each: each.explained | (each.moves >= CROWDED * MOST_DRAWS))
        return found and replace(found, doubt="too many of its values tie to check their order")

    def close(self) -> None:
        self._runner.close()

    def _draws(self, feeds: Arrays, *margins: float) -> Iterator[Arrays]:
        """The outputs with no error, with all of it up and down, and then with random ones."""
        errors = itertools.chain([(0, 0), (1, 0), (-1, 0)], itertools.cycle([(0, 1), (0, 0.25)]))
        for shift, spread in errors if self._file else ():
            assert self._file is not None
            settings = zip(noise.SETTINGS, (shift, spread, *margins), strict=True)
            more = {spec.name: np.array(value, np.float32) for spec, value in settings}
            try:
                yield self._runner.run(self._file, [feeds | more])[0]
            except WorkerError as error:
                logger.info("No near ties could be found: %s", error)
                return

    @functools.cached_property
    def _file(self) -> ModelFile | None:
        with contextlib.suppress(Error):
            model = self._graph()
            if at := noise.sites(Dataflow(model)):
                plain = saved(model, self._runner)
                path = noise.write_noisy(plain.path, at)
                return ModelFile(path, (*plain.inputs, *noise.SETTINGS), plain.outputs)
        return None


class _Tally:
    """Which values of one output the draws have shown."""

    def __init__(self, got: Array, want: Array, exact: Array, rule: Tolerance) -> None:
        self._got, self._want, self._exact, self._rule = got, want, exact, rule
        # An expected output may come from another model, so it must be among the draws as well.
        self._shown = [self._close(exact, got), self._close(exact, want)]
        self.moves: Array = np.zeros((), int)

    def add(self, draw: Array) -> None:
        sides = zip(self._shown, (self._got, self._want), strict=True)
        self._shown = [shown | self._close(draw, side) for shown, side in sides]
        self.moves = self.moves + ~self._close(draw, self._exact)

    @property
    def explained(self) -> Array:
        got, want = self._shown
        return (
            got & want if self._got.shape == self._want.shape else np.array(got.all() & want.all())
        )

    @property
    def is_shifted(self) -> bool:
        """Each difference may be rounding, but rounding has no direction."""
        got, want = self._got, self._want
        if got.shape != want.shape or got.dtype != want.dtype or got.dtype.kind not in "biuf":
            return False
        differs = ~self._close(got, want)
        one_way = len(np.unique((got > want)[differs])) == 1
        return one_way and int(differs.sum()) > max(FEWEST_FOR_A_SHIFT, 0.6 * got.size)

    def mended(self, where: Array) -> Array:
        got, want = self._got, self._want
        alike = dtype_name(got) == dtype_name(want)
        if not alike or got.shape != want.shape or where.shape not in ((), got.shape):
            return want if alike and where.all() else got
        return np.where(where & ~self._close(got, want), want, got)

    def changed(self, mended: Array) -> int:
        return int(np.count_nonzero(~self._close(mended, self._got)))

    def _close(self, one: Array, other: Array) -> Array:
        if one.shape != other.shape:
            return np.zeros((), bool)
        if not (is_float(other) and is_float(one) and other.size):
            return np.asarray(one == other)
        one, other = one.astype(float), other.astype(float)
        return np.isclose(one, other, 0, self._rule.allowance(other), equal_nan=True)
