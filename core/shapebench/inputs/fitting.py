"""Sizes to suggest that the graph takes. An exporter may leave open what the weights decide."""

import logging
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from shapebench.containers import is_container
from shapebench.graph.binding import Binding
from shapebench.graph.load import load
from shapebench.graph.nodes import collector_paused
from shapebench.graph.shapes.infer import infer
from shapebench.graph.shapes.sizes import CannotRun
from shapebench.graph.shapes.state import RunNode
from shapebench.inputs.computed_sizes import ready_for_inference
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.signature import Shapes, Sizes

MOST_TRIES = 12

logger = logging.getLogger(__name__)


class _Reach(NamedTuple):
    nodes: float
    """How many of them take the sizes. Infinite if all do."""
    unequal: tuple[int, int] | None = None


def fitted(
    model: LoadedModel, run_node: RunNode, likely: Sizes, shapes_at: Callable[[Sizes], Shapes]
) -> Sizes:
    """The likely sizes, scaled where a node needs two to be equal. If that fails, as they were."""
    try:
        sizes, best = likely, _reach(model, shapes_at(likely), run_node)
        pending = _scaled(sizes, best.unequal)
        for _ in range(MOST_TRIES):
            if (tried := next(pending, None)) is None:
                break
            if (found := _reach(model, shapes_at(tried), run_node)).nodes > best.nodes:
                sizes, best, pending = tried, found, _scaled(tried, found.unequal)
    except Exception:  # The error that asks for sizes must not give way to one of its hint.
        logger.info("The sizes to suggest could not be tried", exc_info=True)
        return likely
    return sizes if best.nodes == math.inf else likely


def _scaled(sizes: Sizes, unequal: tuple[int, int] | None) -> Iterator[Sizes]:
    if unequal and all(unequal):
        for ratio in (1 / Fraction(*unequal), Fraction(*unequal)):
            for symbol, size in sizes.items():
                if (scaled := size * ratio).denominator == 1:
                    yield {**sizes, symbol: int(scaled)}


def _reach(model: LoadedModel, shapes: Shapes, run_node: RunNode) -> _Reach:
    tensors = {spec.name for spec in model.inputs if not is_container(spec)}
    binding = Binding({name: shape for name, shape in shapes.items() if name in tensors})
    graph, passed = load(model.source.path), 0
    try:
        with collector_paused():
            state = ready_for_inference(graph, binding, run_node)
            for node in graph.graph:
                infer(node, state)
                passed += 1
    except CannotRun as error:
        return _Reach(passed, error.unequal)
    return _Reach(math.inf)
