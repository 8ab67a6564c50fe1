"""The reference run of a model whose own declarations may stand in the way."""

import re
from pathlib import Path

import onnx_ir as ir

from shapebench.check.reference import Reference, Runner, run_reference
from shapebench.errors import Error
from shapebench.graph import traits
from shapebench.graph.load import load
from shapebench.graph.nodes import graphs_of
from shapebench.graph.save import save
from shapebench.inputs.plan import Subject
from shapebench.inputs.workload import Workload

_SIZES = re.compile("shape|dimension", re.IGNORECASE)


def run_original(runner: Runner, subject: Subject, workload: Workload) -> Reference:
    """Run the user's file. If that fails, run a copy that declares no sizes.

    A runtime holds a model to a fixed size that the user has changed, and it shares buffers
    between tensors whose stale annotations agree.
    """
    required = [sample.inputs for sample in workload.checks]
    may_be_random = bool(traits.random_outputs(subject.model))

    def run(path: Path) -> Reference:
        runner.open(path, subject.inputs, subject.outputs)
        return run_reference(runner, required, workload.spare_checks, may_be_random)

    try:
        return run(subject.source.path)
    except Error as error:
        if runner.crew.closed or not _SIZES.search(str(error)):
            raise
    return run(_without_sizes(subject.source.path, runner.crew.folder("undeclared")))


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
