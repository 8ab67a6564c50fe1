"""Turn operators on sequences and optionals into operators on tensors.

Whatever makes a sequence of known length becomes a SequenceConstruct, and whatever reads one takes
its tensors from there. The sequence itself is then dead code.
"""

import onnx_ir as ir

from shapebench.graph.nodes import attribute, op, operand, operands, required
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.shapes.sizes import CannotRun, axes_of

OPERATORS = (
    *("SplitToSequence", "ConcatFromSequence", "OptionalGetElement", "OptionalHasElement"),
    *(f"Sequence{verb}" for verb in ("At", "Length", "Insert", "Erase", "Map")),
)


def lower_sequences(node: ir.Node, edit: Editor) -> Replacement:
    name = op(node)
    if name == "SplitToSequence":
        return _split(node, edit)
    if name.startswith("Optional"):
        return _optional(node, edit)
    if (items := _items(required(node))) is None:
        return None
    if name == "SequenceLength":
        return edit.ints(len(items))
    if name == "SequenceMap":
        return _map(node, len(items), edit)
    if name == "ConcatFromSequence":
        if not items:
            return None
        axis = attribute(node, "axis")
        stacked = attribute(node, "new_axis")
        return edit.stack(items, axis) if stacked else edit.add("Concat", *items, axis=axis)
    inserts = name == "SequenceInsert"
    place = [len(items) if inserts else -1]
    if operand(node, 1 + inserts) is not None:
        place = edit.state.ints(node, 1 + inserts) or []
    if len(place) != 1:
        return _at_unknown_place(node, items, edit) if name == "SequenceAt" else None
    if not -len(items) <= place[0] < len(items) + inserts:
        raise CannotRun(f"cannot reach place {place[0]} in a sequence of {len(items)}")
    if name == "SequenceAt":
        return items[place[0]]
    if inserts:
        items.insert(place[0], required(node, 1))
    else:
        del items[place[0]]
    return _construct(items, node.outputs[0], edit)


def _at_unknown_place(node: ir.Node, items: list[ir.Value], edit: Editor) -> Replacement:
    shapes = {edit.state.shape(item) for item in items}
    if len(shapes) != 1 or None in shapes or edit.state.shape(node.inputs[1]) != ():
        return None
    return edit.add("Gather", edit.stack(items, 0), node.inputs[1])


def _items(sequence: ir.Value) -> list[ir.Value] | None:
    source = sequence.producer()
    if source is None or op(source) not in ("SequenceConstruct", "SequenceEmpty"):
        return None
    return operands(source)


def _construct(items: list[ir.Value], like: ir.Value, edit: Editor) -> ir.Value:
    if items:
        return edit.add("SequenceConstruct", *items)
    return edit.add("SequenceEmpty", dtype=int(like.dtype or ir.DataType.FLOAT))


def _split(node: ir.Node, edit: Editor) -> Replacement:
    data, chunk = required(node), operand(node, 1)
    sizes = [1] if chunk is None else edit.state.ints(node, 1)
    if (dims := edit.state.shape(data)) is None or sizes is None:
        return None
    [axis] = axes_of([attribute(node, "axis", 0)], len(dims))
    if chunk is None or edit.state.shape(chunk) == ():
        if not isinstance(dims[axis], int) or sizes[0] < 1:
            return None
        whole, rest = divmod(dims[axis], sizes[0])
        sizes = sizes * whole + [rest] * (rest > 0)
    items = list(edit.with_ints("Split", data, len(sizes), split=sizes, axis=axis)) if sizes else []
    if chunk is None and not attribute(node, "keepdims", 1):
        items = [edit.with_ints("Squeeze", item, axes=[axis])[0] for item in items]
    return _construct(items, data, edit)


def _map(node: ir.Node, length: int, edit: Editor) -> Replacement:
    columns = []
    for value in operands(node):
        items = _items(value) if isinstance(value.type, ir.SequenceType) else [value] * length
        if items is None or len(items) != length or not length:
            return None
        columns.append(items)
    rows = [edit.splice(attribute(node, "body"), row) for row in zip(*columns, strict=True)]
    return [edit.add("SequenceConstruct", *column) for column in zip(*rows, strict=True)]


def _optional(node: ir.Node, edit: Editor) -> Replacement:
    content = operand(node, 0)
    if content is not None and not isinstance(content.type, ir.TensorType | ir.SequenceType):
        source = content.producer()
        if source is None or op(source) != "Optional":
            return None
        content = operand(source, 0)
    if op(node) == "OptionalGetElement":
        return content
    return edit.state.constant(ir.tensor(content is not None, ir.DataType.BOOL))
