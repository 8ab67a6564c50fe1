"""Narrowing a backend's fault to a piece of the graph, and telling what kind of fault it is.

Exposing every tensor would break the fusions that may be at fault. So each step builds one piece
with only the outputs that the rest of the graph needs, and feeds it the reference's own values.
"""

import bisect
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array, Arrays
from shapebench.check.equivalence import Tolerance, compare, is_float
from shapebench.check.reference import run_reference
from shapebench.check.runner import ModelRunner
from shapebench.errors import Error
from shapebench.graph import interface, properties
from shapebench.graph.save import save
from shapebench.graph.subgraphs import Cutter, Nodes
from shapebench.inputs.model import ModelFile
from shapebench.progress import Progress
from shapebench.workers.client import WorkerError
from shapebench.workers.messages import Build, Compute, Load

Kind = Literal["operator", "fusion", "rounding", "failure"]
STAGES: dict[type, str] = {Build: "build", Load: "load", Compute: "run"}

ROUNDING = {"16-bit": 4e-3}
"""The relative error of honest arithmetic, where it is not `FP32_ROUNDING`."""
FP32_ROUNDING = 1e-6
DRAWS = 3
EXPLAINS = 1 / 30
"""Rounding explains a departure if it moves the reference by this share of it."""
CLEARLY_OFF = 1 / 10
"""One node by itself is wrong if it uses up this share of a whole model's tolerance."""


@dataclass(frozen=True)
class PieceRun:
    """One piece on the backend."""

    nodes: Nodes
    feeds: Arrays
    want: Arrays
    got: Arrays | None = None
    symptom: str | None = None
    """"mismatch", or how and where it failed. None if all is well."""
    detail: str = ""


class Bisection:
    def __init__(
        self,
        graph: Path,
        suspect: ModelRunner,
        reference: ModelRunner,
        rule: Tolerance,
        progress: Progress,
    ) -> None:
        self.cutter, self.builds = Cutter(graph), 0
        self._suspect, self._reference = suspect, reference
        self._rule, self._progress = rule, progress
        self._known: Arrays = {}

    def whole(self, feeds: Arrays) -> PieceRun:
        """Later pieces are fed what the reference computes from these feeds."""
        self._known = dict(feeds)
        return self._try(self.cutter.nodes)

    def narrow(self, whole: PieceRun) -> tuple[Kind, PieceRun]:
        nodes, cuts, showing = self.cutter.nodes, self.cutter.cuts(), [whole]

        def shows(piece: Nodes) -> bool:
            trial = self._try(piece)
            showing.extend([trial] * (trial.symptom == whole.symptom))
            return trial.symptom == whole.symptom

        # The shortest beginning that shows it, and then the shortest end of that.
        last = bisect.bisect_left(cuts, True, 1, len(cuts) - 1, key=lambda c: shows(nodes[:c]))
        end, starts = cuts[last], cuts[last - 1 :: -1]
        if len(starts) > 1 and not shows(nodes[starts[0] : end]):
            bisect.bisect_left(starts, True, 1, len(starts) - 1, key=lambda c: shows(nodes[c:end]))
        if len(path := self.cutter.between(showing[-1].nodes)) < len(showing[-1].nodes):
            shows(path)
        return self._classify(showing[-1])

    def write(self, nodes: Nodes, path: Path) -> None:
        save(self.cutter.piece(nodes), path)

    def _classify(self, trial: PieceRun) -> tuple[Kind, PieceRun]:
        if trial.symptom != "mismatch":
            return "failure", trial
        if self._amplifies_rounding(trial):
            return "rounding", trial
        if len(trial.nodes) == 1:
            return "operator", trial
        # A small fault may pass the rule where it arises, and grow later.
        first = self._try(trial.nodes[:1])
        strict = replace(self._rule, limit=self._rule.limit * CLEARLY_OFF)
        if first.got is not None:
            found = compare(*_rescaled(first.got, first.want), strict)
            if found.error > strict.limit:
                return "operator", replace(first, symptom="mismatch", detail=found.explain(strict))
        return "fusion", trial

    def _amplifies_rounding(self, trial: PieceRun) -> bool:
        """Whether the reference itself departs as far, when rounding is added inside the piece."""
        assert trial.got is not None
        name = compare(trial.got, trial.want, self._rule).output
        piece = self.cutter.piece(trial.nodes[1:] or trial.nodes)
        feeds, random = self._feeds(piece), np.random.default_rng(0)
        size = ROUNDING.get(self._rule.name, FP32_ROUNDING)

        def rounded(array: Array) -> Array:
            if not is_float(array):
                return array
            with np.errstate(all="ignore"):
                return np.asarray(array * random.normal(1, size, array.shape)).astype(array.dtype)

        draws = [{n: rounded(array) for n, array in feeds.items()} for _ in range(DRAWS)]
        results = self._run(self._reference, piece, draws)
        moves = [_distance(each[name], trial.want[name]) for each in results if name in each]
        return max(moves, default=0) >= EXPLAINS * _distance(trial.got[name], trial.want[name])

    def _try(self, nodes: Nodes) -> PieceRun:
        self.builds += 1
        self._progress(f"Build {self.builds}: {len(nodes)} of {len(self.cutter.nodes)} nodes")
        piece = self.cutter.piece(nodes)
        file = self._save(piece, feeds := self._feeds(piece))
        try:
            may_be_random = bool(properties.random_outputs(piece))
            right = run_reference(self._reference, file, [feeds], (), may_be_random)
            want = {n: array for n, array in right.outputs[0].items() if n not in right.random}
            self._known |= right.outputs[0]
            try:
                (got,) = self._suspect.run(file, [feeds])
            except WorkerError as error:
                symptom = f"{error.status} at {STAGES.get(type(error.request), 'start')}"
                return PieceRun(nodes, feeds, want, None, symptom, str(error))
        finally:
            shutil.rmtree(file.path.parent, ignore_errors=True)
        found = compare(got, want, self._rule)
        if found.error <= self._rule.limit:
            return PieceRun(nodes, feeds, want, got)
        return PieceRun(nodes, feeds, want, got, "mismatch", found.explain(self._rule))

    def _feeds(self, piece: ir.Model) -> Arrays:
        names = [value.name or "" for value in piece.graph.inputs]
        if missing := set(names) - set(self._known):
            source = self.cutter.giving(missing)
            self._known |= self._run(self._reference, source, [self._feeds(source)])[0]
        return {name: self._known[name] for name in names}

    def _run(self, runner: ModelRunner, piece: ir.Model, sets: list[Arrays]) -> list[Arrays]:
        file = self._save(piece, sets[0])
        try:
            return runner.run(file, sets)
        except WorkerError as error:
            cause = f"{runner.backend.name} cannot run a piece of the model: {error}"
            raise Error(cause, "--reference names another backend.") from error
        finally:
            shutil.rmtree(file.path.parent, ignore_errors=True)

    def _save(self, piece: ir.Model, feeds: Arrays) -> ModelFile:
        save(piece, path := self._reference.pool.folder("piece") / "model.onnx")
        inputs = interface.input_specs(piece)
        shapes = {s.name: feeds[s.name].shape for s in inputs if s.shape != feeds[s.name].shape}
        ranges = {name: (shape, shape) for name, shape in shapes.items()}
        return ModelFile(path, inputs, interface.output_specs(piece), ranges)


def _rescaled(got: Arrays, want: Arrays) -> tuple[Arrays, Arrays]:
    """To a peak of 1, as the rule overlooks errors in tensors whose values are all small."""
    floats = {
        name: abs(array[np.isfinite(array)]) for name, array in want.items() if is_float(array)
    }
    peaks = {name: min(1.0, float(sizes.max(initial=0))) or 1.0 for name, sizes in floats.items()}
    ours, theirs = (
        {n: a / peaks[n] if n in peaks else a for n, a in s.items()} for s in (got, want)
    )
    return ours, theirs


def _distance(got: Array, want: Array) -> float:
    if got.shape != want.shape or want.dtype.kind in "OSU":
        return float(not np.array_equal(got, want))
    differs = (got != want) & ((got == got) | (want == want))
    if want.dtype.kind in "iu":  # As floats, large integers that differ could be equal.
        return float(np.linalg.norm(np.maximum(1, abs(got.astype(float) - want)[differs])))
    with np.errstate(all="ignore"):
        gaps = abs(got.astype(complex) - want.astype(complex))[differs]
    return float(np.linalg.norm(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)))
