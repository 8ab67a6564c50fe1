"""Write what was learned into the graph, and give everything a name of its own."""

from collections import Counter
from collections.abc import Iterable

import onnx_ir as ir

from shapebench.graph.nodes import CONTAINERS, graphs_of, op, reads, results
from shapebench.graph.operators import UNPACKING
from shapebench.graph.shapes.sizes import Size
from shapebench.graph.shapes.state import InferenceState


def annotate(main: ir.Graph, state: InferenceState) -> None:
    """Replace every declared shape, since those that a model comes with are often stale."""
    _keep_declared_ranks(main, state)
    texts: dict[Size, str] = {}

    def text(size: Size) -> int | str:
        return (
            size if isinstance(size, int) else texts.get(size) or texts.setdefault(size, str(size))
        )

    for graph in graphs_of(main):
        # Binding has given the model's containers their shapes.
        inputs = (v for v in graph.inputs if not (graph is main and isinstance(v.type, CONTAINERS)))
        for value in (*inputs, *(value for node in graph for value in node.outputs)):
            dims = state.shape(value) if isinstance(value.type, ir.TensorType) else None
            value.shape = None if dims is None else ir.Shape([text(size) for size in dims])


def _keep_declared_ranks(main: ir.Graph, state: InferenceState) -> None:
    """A valid model gives each output a rank. Where ours is only unknown, the model's own stays.

    Not so where it may differ from run to run, as after an If or a Squeeze.
    """

    def is_unranked(value: ir.Value) -> bool:
        return not isinstance(value.type, CONTAINERS) and state.shape(value) is None

    outputs = list(filter(is_unranked, main.outputs))
    for node in main if outputs else ():
        loses_rank = any(map(is_unranked, results(node))) and not any(map(is_unranked, reads(node)))
        if loses_rank and not node.domain and op(node) not in UNPACKING:
            return
    for value in outputs:
        if value.shape is not None:
            state.shapes[value] = tuple(state.symbols.fresh() for _ in value.shape)


def name_uniquely(main: ir.Graph, constants: Iterable[ir.Value]) -> None:
    """The interface keeps its names, and so does all else that can."""
    graphs = list(graphs_of(main))
    nodes = [node for graph in graphs for node in graph]
    values = [*main.inputs, *main.outputs, *(value for node in nodes for value in results(node))]
    values += [*(value for graph in graphs for value in graph.inputs), *constants]
    _rename(dict.fromkeys(values))
    _rename(dict.fromkeys(nodes))


def _rename(things: Iterable[ir.Value] | Iterable[ir.Node]) -> None:
    taken = {thing.name for thing in things}
    given: set[str | None] = set()
    copies: Counter[str | None] = Counter()
    for thing in things:
        name = base = thing.name
        if not name or name in given:
            while not name or name in taken:
                copies[base] += 1
                name = f"{base or 'unnamed'}_{copies[base]}"
            taken.add(name)
            thing.name = name
        given.add(name)
