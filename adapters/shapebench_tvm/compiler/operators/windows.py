"""The sliding window of a convolution or a pool, as a strided view of the padded image."""

from collections.abc import Sequence
from dataclasses import dataclass

from tvm import tirx

from shapebench.helpers import SlidingWindow
from shapebench_tvm.compiler.operators.op import Op
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import pad
from shapebench_tvm.compiler.tensors.maps import Index
from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import (
    Shape,
    Size,
    count_steps,
    expression,
    most,
    simplify,
)
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


@dataclass(frozen=True)
class WindowAxis:
    """A window along one axis of an input of a given size."""

    taps: int
    stride: int
    dilation: int
    before: Size
    after: Size
    places: Size
    overhang: Size = 0
    """How far `ceil_mode` takes the last window beyond the padding."""


def window_axes(op: Op, kernel: Sequence[Size]) -> list[WindowAxis]:
    if not sizes.is_fixed(*kernel):
        raise op.refuse("a kernel of an open size")
    op.ignore("kernel_shape")
    pairs = zip(SlidingWindow.axes(kernel, op.get), op[0].shape[2:], strict=True)
    return [_fit(op, window, size) for window, size in pairs]


def _fit(op: Op, window: SlidingWindow, size: Size) -> WindowAxis:
    ceil = bool(op.get("ceil_mode"))
    if not window.is_same:
        room, least_room = simplify(window.room(size)), 1 - window.stride if ceil else 0
        problem = f"the window of {op.label} is larger than its input"
        sizes.require(expression(room) >= least_room, problem)
    places = simplify(window.places(size, ceil, ceil_div=count_steps, minimum=sizes.least))
    padding = window.padding(size, places, maximum=lambda a, b: simplify(most(a, b)))
    before, after, overhang = map(simplify, padding)
    # Without `ceil_mode` there is no overhang, though TVM cannot always prove it.
    return WindowAxis(
        window.taps, window.stride, window.dilation, before, after, places, overhang if ceil else 0
    )


def windows(
    x: Tensor, axes: Sequence[WindowAxis], fill: float | None, *, channels_last: bool
) -> Tensor:
    """From [batch, channel, *image] to [batch, *places, channel, *taps].

    `channels_last`: vectors will run across the channels, so those must be adjacent.
    Without a `fill` nothing is padded, and only what `is_inside` may be read.
    """
    margins = [(0, 0) if fill is None else (a.before, a.after + a.overhang) for a in axes]
    reorder = channels_last and not (sizes.is_one(x.strides[1]) or sizes.is_one(x.shape[1]))
    order = [0, *range(2, x.rank), 1] if reorder else None
    x = pad(x, [(0, 0), (0, 0), *margins], constant(fill or 0, x.dtype), order)
    for number, axis in enumerate(axes if fill is None else (), 2):
        x = x.slice(number, 0 - axis.before, x.shape[number])
    steps = list(zip(axes, x.strides[2:], strict=True))
    places = [(axis.places, step * axis.stride) for axis, step in steps]
    taps = [(axis.taps, step * axis.dilation) for axis, step in steps]
    return x.strided([(x.shape[0], x.strides[0]), *places, (x.shape[1], x.strides[1]), *taps])


def is_inside(axes: Sequence[WindowAxis], image: Shape, places: Index, taps: Index) -> Expr:
    conditions = []
    for axis, size, place, tap in zip(axes, image, places, taps, strict=True):
        at = expression(place * axis.stride + tap * axis.dilation - axis.before)
        conditions += [at >= 0, at < expression(size)]
    return tirx.all(*conditions)


def padding_share(axes: Sequence[WindowAxis], image: Shape) -> float:
    """How much larger the image would be with it."""
    pairs = zip(axes, image, strict=True)
    padded = sizes.product(size + axis.before + axis.after for axis, size in pairs)
    return sizes.typical(padded) / max(sizes.typical(sizes.product(image)), 1) - 1
