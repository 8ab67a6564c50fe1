"""Learning all that can be known of one node's outputs."""

import onnx_ir as ir

from shapebench.graph.nodes import (
    CONTAINERS,
    bodies,
    is_random,
    label,
    op,
    operand,
    operands,
    results,
)
from shapebench.graph.operators import SAME_AS_INPUT, SIZED_BY, TYPED_BY, UNPACKING
from shapebench.graph.shapes import control, declared, infer_by_running, rules, schemas, symbolic
from shapebench.graph.shapes.evaluate import evaluate
from shapebench.graph.shapes.schemas import Typed
from shapebench.graph.shapes.sizes import CannotRun, is_static, show
from shapebench.graph.shapes.state import InferenceState

_COMPARING = ("LessOrEqual", "GreaterOrEqual")


class NodeCannotRun(CannotRun):
    """The same, once the message names the node."""


def look(graph: ir.Graph, state: InferenceState) -> None:
    """Learn about a whole graph, without changing it."""
    for node in graph:
        infer(node, state)


def infer(node: ir.Node, state: InferenceState, visit: control.Visit | None = None) -> None:
    """Note the types, shapes and values of the outputs. `visit` goes through subgraphs."""
    for value in node.outputs:
        state.forget(value)
    state.blockers.pop(node, None)
    try:
        if op(node) == "Identity" and node.inputs and (source := node.inputs[0]) is not None:
            state.copy(source, node.outputs[0])
            declared.believe(node, state)
            return
        if op(node) == "Loop" and bodies(node):
            control.infer_loop(node, state, visit, lambda graph: look(graph, state))
        elif bodies(node):
            _infer_control(node, state, visit or (lambda graph: look(graph, state)))
        else:
            _infer_shapes(node, state)
            _infer_values(node, state)
    except NodeCannotRun:
        raise
    except CannotRun as error:
        raise NodeCannotRun(f"{label(node)} {str(error).rstrip('.')}.", error.unequal) from None
    declared.believe(node, state)
    _name_open_sizes(node, state)


def _infer_control(node: ir.Node, state: InferenceState, visit: control.Visit) -> None:
    if op(node) == "If":
        control.infer_if(node, state, visit)
    elif op(node) == "Scan" and state.opset >= 9:
        control.infer_scan(node, state, visit)
    else:
        for body in bodies(node):
            control.infer_opaque(body, state, visit)
        if op(node) in ("SequenceMap", "Scan"):
            for inner, outer in zip(bodies(node)[0].outputs, node.outputs, strict=True):
                wrapped = inner.type and op(node) == "SequenceMap"
                outer.type = ir.SequenceType(inner.type) if inner.type and wrapped else inner.type


def _infer_shapes(node: ir.Node, state: InferenceState) -> None:
    for value, (kind, dims) in zip(node.outputs, _typed_outputs(node, state), strict=True):
        value.type = kind or value.type
        if dims is not None and any(isinstance(dim, int) and dim < 0 for dim in dims):
            given = show(state.shape(operand(node, 0)))
            raise CannotRun(f"would turn {given} into {show(dims)}")
        if isinstance(value.type, ir.TensorType) or is_static(dims):
            state.shapes[value] = dims


def _typed_outputs(node: ir.Node, state: InferenceState) -> list[Typed]:
    """By the rules where they are sure, else by a real run, which always wins."""
    if infer_by_running.is_disputed(node) and (tried := infer_by_running.try_out(node, state)):
        return tried
    try:
        found = _by_rules(node, state)
    except CannotRun:
        tried = infer_by_running.try_out(node, state)
        if tried := tried or infer_by_running.runs_at_some_size(node, state):
            return tried
        raise
    for value, (kind, dims) in zip(node.outputs, found, strict=True):
        if value.name != "" and not isinstance(kind, CONTAINERS) and not is_static(dims):
            return infer_by_running.try_out(node, state) or found
    return found


def _by_rules(node: ir.Node, state: InferenceState) -> list[Typed]:
    name = op(node)
    # Ours come first, as they explain a misfit better.
    own = rules.own_dims(node, name, state) or []
    try:
        found = list(schemas.infer(node, state))
    except CannotRun:
        if name not in ("Reshape", "Squeeze", "Slice", "Range", "Pad") or not own:
            raise
        found = [Typed(operands(node)[0].type)]  # ONNX is stricter than a real run.
    if found[0].type is None and name in rules.RULES:
        found[0] = Typed(_fallback_type(node, name), found[0].dims)
    if name in TYPED_BY and (scale := operand(node, TYPED_BY[name])):
        found[0] = Typed(scale.type, found[0].dims)
    for place, dims in enumerate(own):
        found[place] = Typed(found[place].type, dims)
    return found


def _fallback_type(node: ir.Node, name: str) -> ir.TypeProtocol | None:
    if name in _COMPARING:
        return ir.TensorType(ir.DataType.BOOL)
    keeps_type = name in SAME_AS_INPUT or name in ("Compress", "com.microsoft.Tokenizer")
    return operands(node)[0].type if keeps_type else None


def _infer_values(node: ir.Node, state: InferenceState) -> None:
    measures = op(node) in ("Shape", "Size")  # These need not read a weight.
    if not measures and (arrays := evaluate(node, state)) is not None:
        for value, array in zip(results(node), arrays, strict=True):
            state.arrays[value], state.shapes[value] = array, array.shape
        return
    symbolic.propagate(node, state)
    if op(node) == "SequenceEmpty":
        state.empty.update(node.outputs)
    if measures or (all(_is_settled(each, state) for each in node.inputs) and not is_random(node)):
        state.from_shapes.update(node.outputs)


def _is_settled(value: ir.Value | None, state: InferenceState) -> bool:
    return value is None or value in state.from_shapes or state.is_known(value)


def _name_open_sizes(node: ir.Node, state: InferenceState) -> None:
    """Give each unknown size a symbol, and blame the node if it is the cause."""
    open_values = [
        value
        for value in results(node)
        if not isinstance(value.type, CONTAINERS)
        and ((dims := state.shape(value)) is None or None in dims)
    ]
    changing = op(node) == "Loop" and any(
        isinstance(inner.type, ir.SequenceType)
        or (not is_static(state.shape(inner)) and state.shape(inner) != state.shape(outer))
        for inner, outer in zip(bodies(node)[0].inputs[2:], node.inputs[2:], strict=True)
    )
    blamed = changing or (any(value.uses() for value in open_values) and _is_cause(node, state))
    if blamed:
        state.blockers[node] = None
    for value in open_values:
        if (dims := state.shape(value)) is not None:
            mark = len(state.symbols.made)
            state.shapes[value] = tuple(state.symbols.fresh() if d is None else d for d in dims)
            if blamed:
                state.symbols.from_values.update(state.symbols.made[mark:])


def _is_cause(node: ir.Node, state: InferenceState) -> bool:
    """Whether the node's sizes are open for more reason than that its inputs' are."""
    name = op(node)
    if not all(_is_settled(operand(node, place), state) for place in SIZED_BY.get(name, ())):
        return True
    if name == "Loop" or name in UNPACKING:
        return True
    if not (state.symbols.kept or state.blockers):
        return True
    return all(
        is_static(state.shape(value)) and (state.is_known(value) or not _is_settled(value, state))
        for value in operands(node)
    )
