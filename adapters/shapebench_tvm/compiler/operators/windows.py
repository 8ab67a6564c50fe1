"""The sliding window of a convolution or a pool, as a strided view of the padded image."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapebench.helpers import SlidingWindow
from shapebench_tvm.compiler.operators.op import Op
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import pad
from shapebench_tvm.compiler.tensors.sizes import Size, count_steps, expression, most, simplify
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


def windows(x: Tensor, axes: Sequence[WindowAxis], fill: float, *, channels_last: bool) -> Tensor:
    """From [batch, channel, *image] to [batch, *places, channel, *taps].

    `channels_last`: vectors will run across the channels, so those must be adjacent.
    """
    margins = [(0, 0), (0, 0), *((a.before, a.after + a.overhang) for a in axes)]
    reorder = channels_last and not (sizes.is_one(x.strides[1]) or sizes.is_one(x.shape[1]))
    x = pad(x, margins, constant(fill, x.dtype), [0, *range(2, x.rank), 1] if reorder else None)
    steps = list(zip(axes, x.strides[2:], strict=True))
    places = [(axis.places, step * axis.stride) for axis, step in steps]
    taps = [(axis.taps, step * axis.dilation) for axis, step in steps]
    return x.strided([(x.shape[0], x.strides[0]), *places, (x.shape[1], x.strides[1]), *taps])
