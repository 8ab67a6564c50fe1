"""The reference run of a model whose own declarations may stand in the way."""

import re
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from shapebench.check.blame import blamed_inputs
from shapebench.check.reference import ReferenceFailed, ReferenceRun, run_reference
from shapebench.check.runner import ModelRunner
from shapebench.graph import properties
from shapebench.graph.load import load
from shapebench.graph.nodes import graphs_of
from shapebench.graph.save import save
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.workload import WorkloadData

_SIZES = re.compile("shape|dimension", re.IGNORECASE)


def run_original(runner: ModelRunner, model: LoadedModel, workload: WorkloadData) -> ReferenceRun:
    """Run the user's file. If that fails on sizes, run a copy that declares none.

    A runtime holds a model to a fixed size that the user has changed, and it shares buffers
    between tensors whose stale annotations agree.
    """
    required, spare = [sample.inputs for sample in workload.checks], workload.spare_checks
    file, may_be_random = model.file, bool(properties.random_outputs(model.ir))
    try:
        try:
            return run_reference(runner, file, required, spare, may_be_random)
        except ReferenceFailed as error:
            if runner.pool.closed or not _SIZES.search(error.reason):
                raise
        file = replace(file, path=_without_sizes(file.path, runner.pool.folder("undeclared")))
        return run_reference(runner, file, required, spare, may_be_random)
    except ReferenceFailed as error:
        raise error.blaming(blamed_inputs(model.ir, error.reason, required[0])) from error.__cause__


def _without_sizes(source: Path, folder: Path) -> Path:
    model = load(source)
    for graph in graphs_of(model.graph):
        for value in graph.inputs:
            if value.shape is not None and value.const_value is None:
                value.shape = ir.Shape([None] * len(value.shape))
        for value in (value for node in graph for value in node.outputs):
            value.shape = None
    save(model, path := folder / source.name)
    return path
