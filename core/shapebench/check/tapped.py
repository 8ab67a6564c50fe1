"""Running a canonical graph to see what goes on inside it."""

import functools
import logging
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.check.runner import ModelRunner
from shapebench.graph import interface, properties
from shapebench.graph.dataflow import Branch, Dataflow
from shapebench.graph.instrument import WHERE_OPSET
from shapebench.graph.save import save
from shapebench.graph.taps import READINGS, Tap, write_tapped
from shapebench.inputs.model import ModelFile
from shapebench.workers.client import WorkerError

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Trace:
    """One run."""

    feeds: Arrays
    outputs: Arrays
    taken: frozenset[Branch]
    peaks: Mapping[ir.Value, float]

    @property
    def not_finite(self) -> set[ir.Value]:
        return {value for value, peak in self.peaks.items() if math.isinf(peak)}


def saved(model: ir.Model, runner: ModelRunner) -> ModelFile:
    """In a folder of its own, where copies can lie beside it."""
    save(model, path := Path(runner.pool.folder("instrumented"), "model.onnx"))
    return ModelFile(path, interface.input_specs(model), interface.output_specs(model))


class TappedGraph:
    def __init__(self, flow: Dataflow, watched: Collection[ir.Value], runner: ModelRunner) -> None:
        self.flow, self._runner = flow, runner
        self._watched = watched if properties.opset(flow.model) >= WHERE_OPSET else ()

    def __call__(self, feeds: Arrays) -> Trace | None:
        """None if the graph does not run on these inputs."""
        file, taps = self._written
        try:
            (outputs,) = self._runner.run(file, [feeds])
        except WorkerError as error:
            if self._runner.pool.closed:
                raise
            logger.debug("The tapped graph did not run: %s", error)
            return None
        readings = dict(zip(taps, outputs.pop(READINGS.name)[0].tolist(), strict=True))
        taken = (each for each in self.flow.branches if readings.get(_tap_of(each)))
        peaks = {value: readings.get(value.name or "", 0.0) for value in self._watched}
        return Trace(feeds, outputs, frozenset(taken), peaks)

    @functools.cached_property
    def _written(self) -> tuple[ModelFile, list[Tap]]:
        plain = saved(self.flow.model, self._runner)
        path, taps = write_tapped(plain.path, {value.name or "" for value in self._watched})
        return ModelFile(path, plain.inputs, (*plain.outputs, READINGS)), list(taps)


def _tap_of(branch: Branch) -> Tap:
    return next(value.name for value in branch.node.outputs if value.name), branch.side
