"""The reference run of a model whose own declarations may stand in the way."""

import contextlib
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array, Arrays
from shapebench.check.reference import ReferenceFailed, ReferenceRun, run_reference
from shapebench.check.runner import ModelRunner
from shapebench.graph import properties
from shapebench.graph.load import load
from shapebench.graph.nodes import graphs_of
from shapebench.graph.passes.upgrade_legacy import OLDEST, upgrade_legacy
from shapebench.graph.save import save
from shapebench.graph.shapes.state import InferenceState
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.workload import WorkloadData

_SIZES = re.compile("shape|dimension", re.IGNORECASE)
_HIGHEST_RANK = 8
# By place. These suit a count, a Reshape's target, a list of axes and an index.
_PLAIN_INTEGERS: tuple[Callable[[Array], Array], ...] = (
    np.ones_like,
    lambda places: np.where(places == 0, -1, 1),
    lambda places: places,
    np.zeros_like,
)


def run_original(
    runner: ModelRunner, model: LoadedModel, workload: WorkloadData, made_up: Collection[str] = ()
) -> ReferenceRun:
    """Run the user's file. If that fails on sizes, run a copy that declares none.

    A runtime holds a model to a fixed size that the user has changed, and it shares buffers
    between tensors whose stale annotations agree. As a last resort, the inputs among `made_up`
    that may be sizes, counts or scales get plainer values, as noise does not suit those.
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
        file = replace(file, path=_without_sizes(file.path, required[0], folder))
        return run_reference(runner, file, required, spare, may_be_random)
    except ReferenceFailed as error:
        integers = [n for n in made_up if required[0][n].dtype.kind in "iu"]
        short = [n for n in made_up if n not in integers and _may_be_scales(required[0][n])]
        tries = [(integers, plain) for plain in _PLAIN_INTEGERS if integers]
        tries += [(integers + short, _PLAIN_INTEGERS[0])] * bool(short)
        for names, plain in tries if error.in_running else ():
            sets, count = [_with(f, names, plain) for f in (*required, *spare)], len(required)
            with contextlib.suppress(ReferenceFailed):
                return run_reference(runner, file, sets[:count], sets[count:], may_be_random)
        raise


def _may_be_scales(array: Array) -> bool:
    return array.dtype.kind == "f" and array.ndim <= 1 and array.size <= _HIGHEST_RANK


def _with(feeds: Arrays, names: Collection[str], plain: Callable[[Array], Array]) -> Arrays:
    def made(array: Array) -> Array:
        return plain(np.arange(array.size)).astype(array.dtype).reshape(array.shape)

    return feeds | {name: made(feeds[name]) for name in names}


def _without_sizes(source: Path, feeds: Arrays, folder: Path) -> Path:
    """And at an opset that runtimes take."""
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
