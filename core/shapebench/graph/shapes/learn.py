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
from shapebench.graph.operators import SAME_AS_INPUT, SIZED_BY, UNPACKING
from shapebench.graph.shapes import control, rules, schemas, symbolic, trial
from shapebench.graph.shapes.evaluate import evaluate
from shapebench.graph.shapes.facts import Facts
from shapebench.graph.shapes.schemas import Typed
from shapebench.graph.shapes.sizes import CannotRun, is_static, show

_COMPARING = ("LessOrEqual", "GreaterOrEqual")


class NodeCannotRun(CannotRun):
    """The same, once the message names the node."""


def look(graph: ir.Graph, facts: Facts) -> None:
    """Learn about a whole graph, without changing it."""
    for node in graph:
        learn(node, facts)


def learn(node: ir.Node, facts: Facts, visit: control.Visit | None = None) -> None:
    """Note the types, shapes and values of the outputs. `visit` goes through subgraphs."""
    for value in node.outputs:
        facts.forget(value)
    facts.blockers.pop(node, None)
    try:
        if op(node) == "Identity" and node.inputs and (source := node.inputs[0]) is not None:
            facts.copy(source, node.outputs[0])
            return
        if op(node) == "Loop" and bodies(node):
            control.learn_loop(node, facts, visit, lambda graph: look(graph, facts))
        elif bodies(node):
            _learn_control(node, facts, visit or (lambda graph: look(graph, facts)))
        else:
            _learn_shapes(node, facts)
            _learn_values(node, facts)
    except NodeCannotRun:
        raise
    except CannotRun as error:
        raise NodeCannotRun(f"{label(node)} {str(error).rstrip('.')}.") from None
    _name_open_sizes(node, facts)


def _learn_control(node: ir.Node, facts: Facts, visit: control.Visit) -> None:
    if op(node) == "If":
        control.learn_if(node, facts, visit)
    elif op(node) == "Scan" and facts.opset >= 9:
        control.learn_scan(node, facts, visit)
    else:
        for body in bodies(node):
            control.learn_opaque(body, facts, visit)
        if op(node) in ("SequenceMap", "Scan"):
            for inner, outer in zip(bodies(node)[0].outputs, node.outputs, strict=True):
                wrapped = inner.type and op(node) == "SequenceMap"
                outer.type = ir.SequenceType(inner.type) if inner.type and wrapped else inner.type


def _learn_shapes(node: ir.Node, facts: Facts) -> None:
    for value, (kind, dims) in zip(node.outputs, _typed_outputs(node, facts), strict=True):
        value.type = kind or value.type
        if dims is not None and any(isinstance(dim, int) and dim < 0 for dim in dims):
            given = show(facts.shape(operand(node, 0)))
            raise CannotRun(f"would turn {given} into {show(dims)}")
        if isinstance(value.type, ir.TensorType) or is_static(dims):
            facts.shapes[value] = dims


def _typed_outputs(node: ir.Node, facts: Facts) -> list[Typed]:
    """By the rules where they are sure, else by a real run, which always wins."""
    if trial.is_disputed(node) and (tried := trial.try_out(node, facts)):
        return tried
    try:
        found = _by_rules(node, facts)
    except CannotRun:
        if tried := trial.try_out(node, facts):
            return tried
        raise
    for value, (kind, dims) in zip(node.outputs, found, strict=True):
        if value.name != "" and not isinstance(kind, CONTAINERS) and not is_static(dims):
            return trial.try_out(node, facts) or found
    return found


def _by_rules(node: ir.Node, facts: Facts) -> list[Typed]:
    name = op(node)
    # Ours come first, as they explain a misfit better.
    own = rules.own_dims(node, name, facts) or []
    try:
        found = list(schemas.infer(node, facts))
    except CannotRun:
        if name not in ("Reshape", "Squeeze", "Slice", "Range", "Pad") or not own:
            raise
        found = [Typed(operands(node)[0].type)]  # ONNX is stricter than a real run.
    if found[0].type is None and name in rules.RULES:
        found[0] = Typed(_fallback_type(node, name), found[0].dims)
    for place, dims in enumerate(own):
        found[place] = Typed(found[place].type, dims)
    return found


def _fallback_type(node: ir.Node, name: str) -> ir.TypeProtocol | None:
    if name in _COMPARING:
        return ir.TensorType(ir.DataType.BOOL)
    return operands(node)[0].type if name in SAME_AS_INPUT or name == "Compress" else None


def _learn_values(node: ir.Node, facts: Facts) -> None:
    measures = op(node) in ("Shape", "Size")  # These need not read a weight.
    if not measures and (arrays := evaluate(node, facts)) is not None:
        for value, array in zip(results(node), arrays, strict=True):
            facts.arrays[value], facts.shapes[value] = array, array.shape
        return
    symbolic.propagate(node, facts)
    if op(node) == "SequenceEmpty":
        facts.empty.update(node.outputs)
    if measures or (all(_is_settled(each, facts) for each in node.inputs) and not is_random(node)):
        facts.from_shapes.update(node.outputs)


def _is_settled(value: ir.Value | None, facts: Facts) -> bool:
    return value is None or value in facts.from_shapes or facts.is_known(value)


def _name_open_sizes(node: ir.Node, facts: Facts) -> None:
    """Give each unknown size a symbol, and blame the node if it is the cause."""
    open_values = [
        value
        for value in results(node)
        if not isinstance(value.type, CONTAINERS)
        and ((dims := facts.shape(value)) is None or None in dims)
    ]
    changing = op(node) == "Loop" and any(
        isinstance(inner.type, ir.SequenceType)
        or (not is_static(facts.shape(inner)) and facts.shape(inner) != facts.shape(outer))
        for inner, outer in zip(bodies(node)[0].inputs[2:], node.inputs[2:], strict=True)
    )
    blamed = changing or (any(value.uses() for value in open_values) and _is_cause(node, facts))
    if blamed:
        facts.blockers[node] = None
    for value in open_values:
        if (dims := facts.shape(value)) is not None:
            mark = len(facts.symbols.made)
            facts.shapes[value] = tuple(facts.symbols.fresh() if d is None else d for d in dims)
            if blamed:
                facts.symbols.from_values.update(facts.symbols.made[mark:])


def _is_cause(node: ir.Node, facts: Facts) -> bool:
    """Whether the node's sizes are open for more reason than that its inputs' are."""
    name = op(node)
    if not all(_is_settled(operand(node, place), facts) for place in SIZED_BY.get(name, ())):
        return True
    if name == "Loop" or name in UNPACKING:
        return True
    if not (facts.symbols.kept or facts.blockers):
        return True
    return all(
        is_static(facts.shape(value)) and (facts.is_known(value) or not _is_settled(value, facts))
        for value in operands(node)
    )
