"""The sizes of convolutions, pools and Resize."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, op, operand
from shapebench.graph.shapes.sizes import (
    CannotRun,
    Dims,
    Size,
    Symbols,
    axes_of,
    exact_quotient,
    is_static,
    show,
    tidy,
)
from shapebench.graph.shapes.state import InferenceState
from shapebench.helpers import SlidingWindow


def pool(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    kernel = attribute(node, "kernel_shape", ())
    sizes = slide(node, dims, kernel, state, ceil=bool(attribute(node, "ceil_mode", 0)))
    return None if sizes is None else (*dims[:2], *sizes)


def conv(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    weights = state.shape(operand(node, 3 if op(node) == "QLinearConv" else 1))
    if weights is None or not is_static(weights) or len(weights) != len(dims) or len(dims) < 3:
        return None
    channels = weights[1] * attribute(node, "group", 1)
    if isinstance(dims[1], int) and dims[1] != channels:
        raise CannotRun(
            f"needs {channels} channels, but is given {show(dims)}", (dims[1], channels)
        )
    sizes = slide(node, dims, weights[2:], state)
    if sizes is not None and 0 in sizes:
        raise CannotRun(f"cannot fit a window of {show(weights[2:])} into {show(dims)}")
    return None if sizes is None else (dims[0], weights[0], *sizes)


def slide(
    node: ir.Node, dims: Dims, kernel: Sequence[int], state: InferenceState, ceil: bool = False
) -> Dims | None:
    """How many places a window takes along each spatial axis."""
    if (windows := _windows(node, dims, kernel)) is None:
        return None
    if op(node).endswith("Pool") and any(each.is_same and each.dilation > 1 for each in windows):
        return (None,) * len(kernel)  # Runtimes disagree on whether dilation counts.
    pairs = zip(windows, dims[2:], strict=True)
    sizes = tuple(_places(window, size, ceil, state.symbols) for window, size in pairs)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise CannotRun(f"cannot fit a window of {show(kernel)} into {show(dims)}")
    return sizes


def _places(window: SlidingWindow, size: Size, ceil: bool, symbols: Symbols) -> Size:
    if size is None:
        return None
    room, stride = tidy(window.room(size)), window.stride
    if isinstance(room, int):
        # A real run truncates, so a window that overhangs by less than a stride still counts.
        truncates = room < 0 and not ceil and not window.is_same
        return 1 - -room // stride if truncates else window.places(size, ceil)
    if not window.is_same:
        if ceil and stride > 1:
            return symbols.named("ceil", size, window.reach, stride, window.before, window.after)
        if window.room(1) < 0 and exact_quotient(room, stride) is None:
            return symbols.named("window", room, stride)  # It may overhang, as above.
    return window.places(size, ceil_div=lambda a, b: symbols.floor_quotient(a + b - 1, b))


def conv_transpose(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    weights = state.shape(operand(node, 1))
    explicit = attribute(node, "auto_pad", "NOTSET") == "NOTSET"
    if weights is None or not is_static(weights) or is_static(dims[2:]) or None in dims:
        return None
    windows = _windows(node, dims, weights[2:])
    if windows is None or not explicit or "output_shape" in node.attributes:
        return None
    extras = attribute(node, "output_padding", [0] * len(windows))
    sizes = [
        tidy(window.span(size) + extra - window.before - window.after)
        for size, extra, window in zip(dims[2:], extras, windows, strict=True)
    ]
    return (dims[0], weights[1] * attribute(node, "group", 1), *sizes)


def _windows(node: ir.Node, dims: Dims, kernel: Sequence[int]) -> list[SlidingWindow] | None:
    try:
        windows = SlidingWindow.axes(kernel, lambda name: attribute(node, name))
    except ValueError:
        return None
    return windows if len(windows) == len(dims) - 2 else None


def resize(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    axes = axes_of(attribute(node, "axes") or range(len(dims)), len(dims))
    sizes: list[Size] | None = None
    if operand(node, 3) is not None and state.shape(operand(node, 3)) != (0,):
        if attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
            return None
        sizes = state.sizes(node, 3)
    else:
        scales = attribute(node, "scales")
        if scales is None:
            scales = state.small(operand(node, 1 if len(node.inputs) == 2 else 2))
        if scales is not None and len(scales) == len(axes):
            pairs = zip(axes, scales, strict=True)
            sizes = [_scaled(dims[axis], float(scale), state) for axis, scale in pairs]
    if sizes is None or len(sizes) != len(axes):
        sizes = [None] * len(axes)
    by_axis = dict(zip(axes, sizes, strict=True))
    return tuple(by_axis.get(axis, dim) for axis, dim in enumerate(dims))


def _scaled(size: Size, scale: float, state: InferenceState) -> Size:
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))  # 10 by 0.7 is 7 only in float32.
    if size is not None and scale.is_integer():
        return tidy(size * int(scale))
    return state.symbols.named("resize", size, scale)
