"""Give each Reshape a constant target, and make one Reshape of a run of them.

Symbolic sizes are written as 0 (the input's size on this axis) and -1 (whatever is left), so that
the arithmetic that computed them can go.
"""

import onnx_ir as ir

from shapebench.graph.nodes import attribute, op, required
from shapebench.graph.operators import RESHAPING
from shapebench.graph.passes.editor import Editor, Replacement
from shapebench.graph.shapes.sizes import Dims, at_least, is_static, product

OPERATORS = RESHAPING


def settle_reshapes(node: ir.Node, edit: Editor) -> Replacement:
    state, data = edit.state, required(node)
    dims = state.shape(node.outputs[0])
    if dims is None or state.opset < 5:
        return None
    written = (state.sizes(node, 1) if op(node) == "Reshape" else None) or []
    free = written.index(-1) if -1 in written else None
    # Small symbolic tensors are lists of sizes, which importers follow best as they were written.
    if (source := data.producer()) and op(source) in OPERATORS and data not in state.symbolic:
        origin = required(source)
        if state.shape(origin) == dims:
            return origin
        if (target := _target(state.shape(origin), dims, free)) is not None:
            return edit.add("Reshape", origin, edit.ints(target))
    if op(node) != "Reshape" or (target := _target(state.shape(data), dims, free)) is None:
        return None
    if state.is_known(node.inputs[1]) and target == written and not attribute(node, "allowzero"):
        return None
    return edit.add_like(node, data, edit.ints(target), allowzero=None)


def _target(given: Dims | None, dims: Dims, free: int | None) -> list[int] | None:
    """A constant that turns `given` into `dims`. The model has a -1 at `free` already."""
    target = []
    for axis, size in enumerate(dims):
        if isinstance(size, int) and size > 0:
            target.append(size)
        else:
            target.append(0 if given is not None and given[axis : axis + 1] == (size,) else -1)
    if -1 not in target:
        return target
    rest = target.index(-1)
    others = product(size for axis, size in enumerate(dims) if axis != rest)
    # Beside a zero, -1 could be anything, and so a runtime refuses it.
    sure = at_least(others, 1) or (rest == free and not is_static([others]))
    return target if target.count(-1) == 1 and sure else None
