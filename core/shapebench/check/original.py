"""The reference run of a model whose own declarations may stand in the way."""

import contextlib
import re
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array, Arrays
from shapebench.check.reference import ModelRunner, Reference, run_reference
from shapebench.errors import Error
from shapebench.graph import properties
from shapebench.graph.load import load
from shapebench.graph.nodes import graphs_of
from shapebench.graph.save import save
from shapebench.inputs.plan import LoadedModel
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
    runner: ModelRunner, subject: LoadedModel, workload: WorkloadData, made_up: Collection[str] = ()
) -> Reference:
    """Run the user's file. If that fails on sizes, run a copy that declares none.

    A runtime holds a model to a fixed size that the user has changed, and it shares buffers
    between tensors whose stale annotations agree. As a last resort, the inputs among `made_up`
    that may be sizes, counts or scales get plainer values, as noise does not suit those.
    """
    required = [sample.inputs for sample in workload.checks]
    may_be_random = bool(properties.random_outputs(subject.model))

    def run(path: Path) -> Reference:
        runner.open(path, subject.inputs, subject.outputs)
        return run_reference(runner, required, workload.spare_checks, may_be_random)

    try:
        try:
            return run(subject.source.path)
        except Error as error:
            if runner.pool.closed or not _SIZES.search(str(error.__cause__)):
                raise
        return run(_without_sizes(subject.source.path, runner.pool.folder("undeclared")))
    except Error:
        integers = [n for n in made_up if required[0][n].dtype.kind in "iu"]
        short = [n for n in made_up if n not in integers and _may_be_scales(required[0][n])]
        tries = [(integers, plain) for plain in _PLAIN_INTEGERS if integers]
        for names, plain in tries + [(integers + short, _PLAIN_INTEGERS[0])] * bool(short):
            sets = [_with(feeds, names, plain) for feeds in (*required, *workload.spare_checks)]
            with contextlib.suppress(Error):
                count = len(required)
                return run_reference(runner, sets[:count], sets[count:], may_be_random)
        raise


def _may_be_scales(array: Array) -> bool:
    return array.dtype.kind == "f" and array.ndim <= 1 and array.size <= _HIGHEST_RANK


def _with(feeds: Arrays, names: Collection[str], plain: Callable[[Array], Array]) -> Arrays:
    def made(array: Array) -> Array:
        return plain(np.arange(array.size)).astype(array.dtype).reshape(array.shape)

    return feeds | {name: made(feeds[name]) for name in names}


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
