"""Operators that only rearrange values. Most are views, and cost nothing."""

from collections.abc import Sequence

from tvm import tirx

from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.tensors import maps, sizes
from shapebench_tvm.compiler.tensors.concat import concatenate
from shapebench_tvm.compiler.tensors.known import known
from shapebench_tvm.compiler.tensors.maps import reshape
from shapebench_tvm.compiler.tensors.sizes import Size, expression, least, most, product
from shapebench_tvm.compiler.tensors.tensor import Tensor


def _reshape(op: Op) -> Tensor:
    x, shape = op[0], op.numbers(1)
    if not op.get("allowzero"):
        shape = [x.shape[axis] if sizes.is_zero(n) else n for axis, n in enumerate(shape)]
    for axis, size in enumerate(shape):
        if sizes.is_fixed(size) and size == -1:
            shape[axis] = sizes.simplify(x.size // product(shape[:axis] + shape[axis + 1 :]))
    sizes.unify(x.size, product(shape), f"{op.label} would change the number of values")
    return reshape(x, shape)


def flatten(x: Tensor, axis: int) -> Tensor:
    return reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


def _squeeze(op: Op) -> Tensor:
    x = op[0]
    axes = [axis % x.rank for axis in op.numbers(1, "axes")]
    if not axes and not sizes.is_fixed(*x.shape):
        raise op.refuse("no axes, and sizes that are open")
    axes = axes or [axis for axis, size in enumerate(x.shape) if size == 1]
    for axis in axes:
        sizes.unify(x.shape[axis], 1, f"{op.label} meets an axis whose size is not 1")
    return x.permute(axis for axis in range(x.rank) if axis not in axes)


def _unsqueeze(op: Op) -> Tensor:
    x, axes = op[0], op.numbers(1, "axes")
    for axis in sorted([axis % (x.rank + len(axes)) for axis in axes]):
        x = x.unsqueeze(axis)
    return x


def _expand(op: Op) -> Tensor:
    return op[0].broadcast(maps.broadcast_shape(op[0].shape, op.numbers(1)))


def _tile(op: Op) -> Tensor:
    x, repeats = op[0], op.numbers(1)
    shape = [product(pair) for pair in zip(repeats, x.shape, strict=True)]
    for axis, count in enumerate(repeats):
        x = x.unsqueeze(2 * axis, count)
    return reshape(x, shape)


def _position(index: Size, size: Size, low: Size, high: Size) -> Size:
    """An index that may count from the end, kept between two bounds."""
    if not sizes.is_fixed(index):
        index = tirx.Select(index < 0, index + size, index)
    elif abs(index) >= sizes.LARGEST:
        return low if index < 0 else high
    elif index < 0:
        index += size
    return sizes.simplify(least(most(index, low), high))


def _slice(op: Op) -> Tensor:
    x, starts, ends = op[0], op.numbers(1), op.numbers(2)
    axes, steps = op.numbers(3) or range(len(starts)), op.numbers(4) or [1] * len(starts)
    if not sizes.is_fixed(*steps):
        raise op.refuse("steps that are not constant")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size, back = x.shape[axis], int(step < 0)
        step = max(-sizes.LARGEST, min(step, sizes.LARGEST))
        start, end = (
            _position(start, size, 0, size - back),
            _position(end, size, -back, size - back),
        )
        span = sizes.simplify(most(start - end if back else end - start, 0))
        x = x.slice(axis, start, sizes.count_steps(span, abs(step)), step)
    return x


def _split(op: Op) -> list[Tensor]:
    x, axis, count = op[0], op.axis(0), len(op.node.outputs)
    op.ignore("num_outputs")
    even = sizes.count_steps(x.shape[axis], count)
    lengths = op.numbers(1, "split") or [even] * (count - 1) + [x.shape[axis] - even * (count - 1)]
    sizes.unify(x.shape[axis], sum(lengths), f"the parts of {op.label} do not add up")
    sizes.require(expression(lengths[-1]) >= 0, f"{op.label} has too little to split")
    return [x.slice(axis, sum(lengths[:part]), lengths[part]) for part in range(count)]


def _shuffled(x: Tensor, parts: Sequence[Size], axes: Sequence[int], to: Sequence[Size]) -> Tensor:
    """Divide the axes, reorder them and merge them again, into an image with its channels last."""
    merged = reshape(x.split_as(parts).permute(axes), [sizes.simplify(size) for size in to])
    return merged.move(-1, 1)


def _depth_to_space(op: Op) -> Tensor:
    (n, c, h, w), b = op[0].shape, op.get("blocksize")
    c = sizes.simplify(c // (b * b))
    if op.get("mode", "DCR") == "DCR":
        return _shuffled(op[0], [n, b, b, c, h, w], [0, 4, 1, 5, 2, 3], [n, h * b, w * b, c])
    return _shuffled(op[0], [n, c, b, b, h, w], [0, 4, 2, 5, 3, 1], [n, h * b, w * b, c])


def _space_to_depth(op: Op) -> Tensor:
    (n, c, *image), b = op[0].shape, op.get("blocksize")
    h, w = (sizes.simplify(size // b) for size in image)
    sizes.unify(product(image), h * w * b * b, f"the blocks of {op.label} do not fill the image")
    x = op[0].slice(2, 0, h * b).slice(3, 0, w * b)
    return _shuffled(x, [n, c, h, b, w, b], [0, 2, 4, 3, 5, 1], [n, h, w, c * b * b])


def _dropout(op: Op) -> list[Tensor]:
    op.ignore("ratio", "seed")
    if (training := op.optional(2)) is not None and known(training) != [0]:
        raise op.refuse("a training mode")
    return [op[0], maps.scalar(1, "bool").broadcast(op[0].shape)]


RULES: Rules = {
    "Concat": lambda op: concatenate(op.tensors, op.axis(0)),
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Expand": _expand,
    "Flatten": lambda op: flatten(op[0], op.axis(1)),
    "Identity": lambda op: op[0],
    "Reshape": _reshape,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": lambda op: op[0].permute(op.get("perm", range(op[0].rank)[::-1])),
    "Unsqueeze": _unsqueeze,
}
