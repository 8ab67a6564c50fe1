"""Refusing a tensor that a graph would compute, before a run takes all memory to find it out."""

import contextlib
import math
from collections.abc import Callable, Collection, Mapping

import onnx_ir as ir

from shapebench.arrays import Arrays
from shapebench.containers import is_container
from shapebench.errors import listing
from shapebench.files import MB
from shapebench.graph.binding import Binding
from shapebench.graph.load import load
from shapebench.graph.nodes import collector_paused, label, results
from shapebench.graph.passes.bind_inputs import bind_inputs
from shapebench.graph.passes.inline_functions import inline_functions
from shapebench.graph.passes.lift_constants import lift_constants
from shapebench.graph.passes.pin_outputs import pin_outputs
from shapebench.graph.passes.sort_nodes import sort_nodes
from shapebench.graph.shapes import schemas
from shapebench.graph.shapes.infer import infer
from shapebench.graph.shapes.infer_by_running import is_disputed
from shapebench.graph.shapes.sizes import CannotRun, Dims, is_static
from shapebench.graph.shapes.state import InferenceState, RunNode
from shapebench.inputs.growth import Growth, deciding_inputs, growth_of, magnitude
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.signature import by_x
from shapebench.inputs.workload import WorkloadData
from shapebench.limits import Limits, show_bytes

MODEST_SIZE, MODEST_ELEMENTS = 2048, 2**20
WIDEST_ELEMENT = 8


def check_computed_sizes(
    model: LoadedModel,
    largest: Mapping[str, tuple[int, ...]],
    workload: Callable[[], WorkloadData],
    limits: Limits,
    run_node: RunNode,
) -> None:
    """At the `largest` shapes. The workload is made only if its values have a say."""
    own = {spec.name for spec in model.inputs if not is_container(spec)}
    shapes = {name: shape for name, shape in largest.items() if name in own}
    elements = {name: math.prod(shape) for name, shape in shapes.items()}
    if _is_modest(shapes.values(), growth_of(model.ir, elements), limits):
        return
    bindings = [Binding(shapes, keep_defaults=False)]
    if deciding := deciding_inputs(model.ir, elements):
        bindings = [
            Binding(
                {name: array.shape for name, array in feeds.items() if name in own},
                {name: feeds[name] for name in deciding},
                keep_defaults=False,
            )
            for feeds in _extreme_sets(workload(), deciding)
        ]
    for binding in bindings:
        _check(load(model.source.path), binding, limits, run_node)


def _is_modest(shapes: Collection[tuple[int, ...]], growth: Growth, limits: Limits) -> bool:
    """Whether the limit is out of reach, though attention squares a length."""
    elements, factor = sum(map(math.prod, shapes)), growth.factor
    reach = max(elements * factor, factor * factor, growth.outer)
    return (
        limits.tensor >= Limits.tensor
        and max((size for shape in shapes for size in shape), default=0) <= MODEST_SIZE
        and elements <= MODEST_ELEMENTS
        and reach * WIDEST_ELEMENT <= limits.tensor
    )


def _extreme_sets(workload: WorkloadData, deciding: Collection[str]) -> list[Arrays]:
    """The largest request, and those in which the deciding inputs go furthest."""
    sets = [*workload.requests, *(each.inputs for each in workload.checks), *workload.spare_checks]
    scores = [[magnitude(feeds[name]) for name in deciding] for feeds in sets]
    columns = [*zip(*scores, strict=True), tuple(map(math.prod, scores))]
    places = {0, *(column.index(max(column)) for column in columns)}
    # A flag has no largest value, and either may choose the branch that grows.
    flags = [name for name in deciding if sets[0][name].dtype == bool and sets[0][name].size == 1]
    for name in flags:
        values = [feeds[name].item() for feeds in sets]
        places |= {values.index(value) for value in set(values)}
    return [sets[place] for place in sorted(places)]


def _check(model: ir.Model, binding: Binding, limits: Limits, run_node: RunNode) -> None:
    """The graph is not simplified, since the reference runs it as it is."""
    given = f" with these values of {listing(sorted(binding.frozen))}" if binding.frozen else ""

    def bound(node: ir.Node, dtype: ir.DataType | None, dims: Dims | None) -> None:
        if dtype and dims is not None and is_static(dims):
            size = math.ceil(math.prod(dims) * _item_bytes(dtype))
            if size > limits.tensor:
                what = f"the output of {label(node)} at {by_x(dims)}"
                limits.check("tensor", size, f"{what} would take {show_bytes(size)}{given}")

    def visit(body: ir.Graph) -> None:
        for node in body:
            if is_disputed(node):  # Inference would run it, so ONNX's own rule is asked first.
                with contextlib.suppress(CannotRun):
                    for kind, dims in schemas.infer(node, state):
                        bound(node, kind.dtype if kind else None, dims)
            infer(node, state, visit)
            for value in results(node):
                bound(node, value.dtype, state.shape(value))

    # A run stops where the model cannot go on, and says why.
    with collector_paused(), contextlib.suppress(CannotRun):
        state = ready_for_inference(model, binding, run_node)
        visit(model.graph)


def ready_for_inference(model: ir.Model, binding: Binding, run_node: RunNode) -> InferenceState:
    """Bind the model's inputs, and simplify nothing."""
    graph, state = model.graph, InferenceState(model.opset_imports, MB, run_node)
    pin_outputs(graph)
    sort_nodes(graph)
    inline_functions(model)
    bind_inputs(graph, binding, state)
    lift_constants(graph, state)
    return state


def _item_bytes(dtype: ir.DataType) -> float:
    return WIDEST_ELEMENT if dtype == ir.DataType.STRING else dtype.itemsize
