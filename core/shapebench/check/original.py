"""The reference run of a model whose own declarations may stand in the way."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.check.blame import blamed_inputs
from shapebench.check.reference import ReferenceFailed, ReferenceRun, run_reference
from shapebench.check.runner import ModelRunner
from shapebench.graph import properties
from shapebench.graph.load import load
from shapebench.graph.nodes import graphs_of
from shapebench.graph.passes.upgrade_legacy import OLDEST, upgrade_legacy
from shapebench.graph.save import save
from shapebench.graph.shapes.state import InferenceState
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.samples import Sample
from shapebench.inputs.workload import WorkloadData

_SIZES = re.compile("shape|dimension", re.IGNORECASE)


def run_original(runner: ModelRunner, model: LoadedModel, workload: WorkloadData) -> ReferenceRun:
    """Run the user's file. If that fails on sizes or on its age, run a loosened copy.

    A runtime holds a model to a fixed size that the user has changed, and it shares buffers
    between tensors whose stale annotations agree.
    """
    required, spare = [sample.inputs for sample in workload.checks], workload.spare_checks
    file, may_be_random = model.file, bool(properties.random_outputs(model.ir))
    try:
        try:
            return run_reference(runner, file, required, spare, may_be_random)
        except ReferenceFailed as error:
            too_old = not error.in_running and properties.opset(model.ir) < OLDEST
            if runner.pool.closed or not (too_old or _SIZES.search(error.reason)):
                raise
        folder = runner.pool.folder("undeclared")
        file = replace(file, path=_loosened(file.path, required[0], folder))
        return run_reference(runner, file, required, spare, may_be_random)
    except ReferenceFailed as error:
        raise error.blaming(blamed_inputs(model.ir, error.reason, required[0])) from error.__cause__


def run_original_on(
    runner: ModelRunner, model: LoadedModel, workload: WorkloadData, sets: Sequence[Arrays]
) -> ReferenceRun:
    """On these sets, in place of the workload's own."""
    return run_original(
        runner, model, replace(workload, checks=[*map(Sample, sets)], spare_checks=())
    )


def _loosened(source: Path, feeds: Arrays, folder: Path) -> Path:
    """A copy that declares no sizes, at an opset that runtimes take."""
    model = load(source)
    state = InferenceState(model.opset_imports, 0, lambda *_: None)
    for value in model.graph.inputs:
        state.shapes[value] = (None,) * feeds[value.name].ndim if value.name in feeds else None
    upgrade_legacy(model, state)
    for graph in graphs_of(model.graph):
        for value in graph.inputs:
            if value.shape is not None and value.const_value is None:
                value.shape = ir.Shape([None] * len(value.shape))
        for value in (value for node in graph for value in node.outputs):
            value.shape = None
    save(model, path := folder / source.name)
    return path
