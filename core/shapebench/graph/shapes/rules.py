"""Our own shape rules, for where ONNX's are missing, wrong, or blind to symbolic sizes.

Each takes a node whose first input has a known rank, and returns the dimensions of its first
output, or None to leave the matter to ONNX. They describe what a real run does.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import onnx_ir as ir

from shapebench.graph.nodes import attribute, operand, operands
from shapebench.graph.operators import BROADCASTING, REDUCING, SAME_AS_INPUT
from shapebench.graph.shapes import slices, windows
from shapebench.graph.shapes.sizes import (
    CannotRun,
    Dims,
    at_least,
    axes_of,
    exact_quotient,
    in_fixed_ratio,
    is_static,
    product,
    show,
    symbols_in,
    total,
)
from shapebench.graph.shapes.state import InferenceState

Rule = Callable[[ir.Node, Dims, InferenceState], Dims | None]


def broadcast(shapes: Sequence[Dims], state: InferenceState) -> Dims:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(dims)) + dims for dims in shapes]
    try:
        return tuple(reduce(state.symbols.broadcast, sizes) for sizes in zip(*padded, strict=True))
    except ValueError as error:
        misfit = f"cannot broadcast {' with '.join(map(show, shapes))}"
        raise CannotRun(misfit, error.args) from None


def _all_shapes(node: ir.Node, state: InferenceState) -> list[Dims] | None:
    shapes = [state.shape(value) for value in operands(node)]
    return None if None in shapes else [dims for dims in shapes if dims is not None]


def _elementwise(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    shapes = _all_shapes(node, state)
    if "broadcast" in node.attributes:  # Before opset 7, the first operand gave the shape.
        return dims
    return None if shapes is None else broadcast(shapes, state)


def _matmul(node: ir.Node, left: Dims, state: InferenceState) -> Dims | None:
    right = state.shape(operand(node, 1))
    if right is None or min(len(left), len(right)) < 2:
        return None
    if is_static((left[-1], right[-2])) and left[-1] != right[-2]:
        raise CannotRun(f"cannot multiply {show(left)} by {show(right)}", (left[-1], right[-2]))
    return (*broadcast([left[:-2], right[:-2]], state), left[-2], right[-1])


def _reshape(node: ir.Node, dims: Dims | None, state: InferenceState) -> Dims | None:
    if (target := state.sizes(node, 1, "shape")) is None:
        return None
    misfit = f"cannot reshape {show(dims)} into {show(target)}"
    copies = not attribute(node, "allowzero", 0)
    sizes = []
    for axis, size in enumerate(target):
        given = dims[axis] if dims is not None and axis < len(dims) else None
        if copies and size == 0:
            if dims is not None and axis >= len(dims):
                raise CannotRun(misfit)
            size = given
        elif copies and -1 in target and size != given:
            # If this turns out as zero it copies `given`, and the -1 makes that fit.
            size = None if symbols_in(size) & state.symbols.from_values else size
        sizes.append(size)
    count = None if dims is None else product(dims)
    if target.count(-1) > 1:
        raise CannotRun(misfit)
    if -1 in target:
        others = product(size for size in sizes if size != -1)
        rest = exact_quotient(count, others)
        if count == others == 0:  # Any size would fit, and runtimes differ on which.
            return tuple(None if size == -1 else size for size in sizes)
        if rest is None and in_fixed_ratio(count, others):
            raise CannotRun(misfit)
        sizes[target.index(-1)] = state.symbols.named("/", count, others) if rest is None else rest
    elif is_static((count, product(sizes))) and count != product(sizes):
        raise CannotRun(misfit)
    return tuple(sizes)


def _flatten(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    axis = attribute(node, "axis", 1)
    return product(dims[:axis]), product(dims[axis:])


def _squeeze(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    axes = state.sizes(node, 1, "axes")
    if axes == [] or (axes is None and operand(node, 1) is None):
        return tuple(dim for dim in dims if dim != 1) if is_static(dims) else None
    if axes is None or is_static(axes):
        return None
    return (None,) * (len(dims) - len(axes))


def _unsqueeze(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    axes = state.sizes(node, 1, "axes")
    return None if axes is None or is_static(axes) else (None,) * (len(dims) + len(axes))


def _reduce(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    axes = state.sizes(node, 1, "axes")
    if operand(node, 1) is None or is_static(axes):
        return None
    if attribute(node, "keepdims", 1):
        return tuple(1 if dim == 1 else None for dim in dims)
    return None if axes is None else (None,) * (len(dims) - len(axes))


def _concat(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    shapes = _all_shapes(node, state)
    if shapes is None or any(len(other) != len(dims) for other in shapes):
        return None
    [axis] = axes_of([attribute(node, "axis", 1)], len(dims))
    columns = list(zip(*shapes, strict=True))
    sizes = [next((size for size in each if isinstance(size, int)), each[0]) for each in columns]
    sizes[axis] = total(columns[axis])
    return tuple(sizes)


def _expand(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    target = state.sizes(node, 1)
    return None if target is None else broadcast([dims, tuple(target)], state)


def _constant_of_shape(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    target = state.sizes(node, 0)
    return None if target is None else tuple(target)


def _tile(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    repeats = state.sizes(node, 1)
    if repeats is None or len(repeats) != len(dims):
        return None
    return tuple(product(pair) for pair in zip(dims, repeats, strict=True))


def _pad(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    pads = state.sizes(node, 1, "pads")
    axes = state.ints(node, 3) if operand(node, 3) else range(len(dims))
    if pads is None or axes is None or len(pads) != 2 * len(axes):
        return (None,) * len(dims)
    sizes = list(dims)
    for place, axis in enumerate(axes_of(axes, len(dims))):
        sizes[axis] = total([dims[axis], pads[place], pads[place + len(axes)]])
    return tuple(sizes)


def _gather(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    [axis] = axes_of([attribute(node, "axis", 0)], len(dims))
    indices, size = state.small(operand(node, 1)), dims[axis]
    if indices is not None and indices.size and isinstance(size, int):
        for index in (int(indices.max()), int(indices.min())):
            if not -size <= index < size:
                raise CannotRun(f"cannot take index {index} from axis {axis} of {show(dims)}")
    return None


def _gather_blocks(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    if (indices := state.shape(operand(node, 1))) is None:
        return None
    if operands(node)[0].dtype == ir.DataType.UINT8:  # Each byte holds several numbers.
        dims = (*dims[:-1], product([dims[-1], 8 // attribute(node, "bits", 4)]))
    [axis] = axes_of([attribute(node, "gather_axis", 0)], len(dims))
    return (*dims[:axis], *indices, *dims[axis + 1 :])


def _compress(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    condition = state.small(operand(node, 1))
    if "axis" not in node.attributes:
        dims, axis = (product(dims),), 0
    else:
        [axis] = axes_of([attribute(node, "axis")], len(dims))
    count = None
    if condition is not None and isinstance(dims[axis], int):
        count = int(condition[: dims[axis]].sum())
    return (*dims[:axis], count, *dims[axis + 1 :])


def _top_k(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    [axis] = axes_of([attribute(node, "axis", -1)], len(dims))
    count = state.sizes(node, 1, "k") or [None]
    return (*dims[:axis], count[0], *dims[axis + 1 :])


def _group_query(node: ir.Node, dims: Dims, state: InferenceState) -> list[Dims] | None:
    """A cache that is already long enough is a buffer, and does not grow."""
    caches = [each for place in (3, 4) if (each := state.shape(operand(node, place)))]
    length, heads = (state.sizes(node, 6) or [None])[0], attribute(node, "num_heads", 0)
    if [len(each) for each in (dims, *caches)] != [3, 4, 4]:
        return None
    packed = 0 if operand(node, 1) else 2 * attribute(node, "kv_num_heads", 0)
    width = exact_quotient(product([dims[2], heads]), heads + packed)
    sizes = caches[0][3], exact_quotient(width, heads)
    if is_static(sizes) and sizes[0] != sizes[1] and not attribute(node, "kv_cache_bit_width"):
        raise CannotRun(f"has heads of {sizes[1]}, but a cache of {show(caches[0])}", sizes)
    if length is None or attribute(node, "sliding_window_cache"):
        return None
    if not at_least(length - (past := caches[0][2]), 0):
        longer = frozenset((length, past))
        length = past if at_least(past - length, 0) else state.symbols.named("max", longer)
    found = [(*dims[:2], width), *((*each[:2], length, each[3]) for each in caches)]
    return found[: len(node.outputs)]


def _unchanged(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    return dims


RULES: dict[str, Rule] = {
    **dict.fromkeys(BROADCASTING, _elementwise),
    **dict.fromkeys(REDUCING, _reduce),
    **dict.fromkeys(SAME_AS_INPUT, _unchanged),
    **dict.fromkeys(["MaxPool", "AveragePool", "LpPool"], windows.pool),
    **dict.fromkeys(["Conv", "ConvInteger", "QLinearConv"], windows.conv),
    **dict.fromkeys(["MatMul", "MatMulInteger"], _matmul),
    **dict.fromkeys(["Resize", "Upsample"], windows.resize),
    "Compress": _compress,
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "ConvTranspose": windows.conv_transpose,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Pad": _pad,
    "Range": slices.range_length,
    "Slice": slices.sliced,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "TopK": _top_k,
    "Unsqueeze": _unsqueeze,
    "com.microsoft.Tokenizer": lambda node, dims, state: (*dims, None),
    "com.microsoft.GatherBlockQuantized": _gather_blocks,
}


def own_dims(node: ir.Node, name: str, state: InferenceState) -> list[Dims] | None:
    """The dimensions of the node's leading outputs, if a rule here knows them."""
    dims = state.shape(operand(node, 0))
    if name == "Split" and dims is not None:
        return slices.split(node, dims, state)
    if name == "com.microsoft.GroupQueryAttention" and dims is not None:
        return _group_query(node, dims, state)
    if name == "SequenceInsert" and operand(node, 0) in state.empty:
        found = state.shape(operand(node, 1))
    elif name == "ai.onnx.ml.DictVectorizer":
        found = (
            1,
            len(attribute(node, "string_vocabulary") or attribute(node, "int64_vocabulary", ())),
        )
    elif name == "Reshape":  # Its target alone says much.
        found = _reshape(node, dims, state)
    else:
        found = RULES[name](node, dims, state) if dims is not None and name in RULES else None
    if found is None:
        return None
    return [found] * (len(node.outputs) if name in ("TopK", "MaxPool") else 1)
