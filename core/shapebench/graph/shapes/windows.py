"""The sizes of convolutions, pools and Resize."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from shapebench.graph.nodes import attribute, op, operand
from shapebench.graph.shapes.sizes import (
    CannotRun,
    Dims,
    Size,
    axes_of,
    exact_quotient,
    is_static,
    show,
    tidy,
)
from shapebench.graph.shapes.state import InferenceState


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
        raise CannotRun(f"needs {channels} channels, but is given {show(dims)}")
    sizes = slide(node, dims, weights[2:], state)
    if sizes is not None and 0 in sizes:
        raise CannotRun(f"cannot fit a window of {show(weights[2:])} into {show(dims)}")
    return None if sizes is None else (dims[0], weights[0], *sizes)


def slide(
    node: ir.Node, dims: Dims, kernel: Sequence[int], state: InferenceState, ceil: bool = False
) -> Dims | None:
    """How many places a window takes along each spatial axis."""
    if (layout := _layout(node, dims, kernel)) is None:
        return None
    padding = attribute(node, "auto_pad", "NOTSET")
    sizes = []
    for size, (reach, stride, before, after) in zip(dims[2:], layout, strict=True):
        if size is None:
            count = None
        elif padding.startswith("SAME"):
            if max(attribute(node, "dilations") or [1]) > 1 and op(node).endswith("Pool"):
                return (None,) * len(kernel)  # Runtimes disagree on whether dilation counts.
            count = state.symbols.floor_quotient(size + stride - 1, stride)
        elif isinstance(room := tidy(size + before + after - reach), int):
            # A real run truncates, so a window that overhangs by less than a stride still counts.
            count = (-(-room // stride) if ceil or room < 0 else room // stride) + 1
            if ceil and (count - 1) * stride >= size + before:
                count -= 1  # The last window may not start in the padding.
            if count < 0:
                raise CannotRun(f"cannot fit a window of {show(kernel)} into {show(dims)}")
        elif ceil and stride > 1:
            count = state.symbols.named("ceil", size, reach, stride, before, after)
        elif reach > before + after + 1 and exact_quotient(room, stride) is None:
            count = state.symbols.named("window", room, stride)  # It may overhang, as above.
        else:
            count = state.symbols.floor_quotient(room, stride, plus=1)
        sizes.append(count)
    return tuple(sizes)


def conv_transpose(node: ir.Node, dims: Dims, state: InferenceState) -> Dims | None:
    weights = state.shape(operand(node, 1))
    explicit = attribute(node, "auto_pad", "NOTSET") == "NOTSET"
    if weights is None or not is_static(weights) or is_static(dims[2:]) or None in dims:
        return None
    layout = _layout(node, dims, weights[2:])
    if layout is None or not explicit or "output_shape" in node.attributes:
        return None
    extras = attribute(node, "output_padding", [0] * len(layout))
    sizes = [
        tidy(stride * (size - 1) + extra + reach - before - after)
        for size, extra, (reach, stride, before, after) in zip(
            dims[2:], extras, layout, strict=True
        )
    ]
    return (dims[0], weights[1] * attribute(node, "group", 1), *sizes)


def _layout(node: ir.Node, dims: Dims, kernel: Sequence[int]) -> list[tuple[int, ...]] | None:
    """For each spatial axis: the window's reach, the stride, and the padding at either end."""
    rank = len(kernel)
    strides = attribute(node, "strides") or [1] * rank
    dilations = attribute(node, "dilations") or [1] * rank
    explicit = attribute(node, "auto_pad", "NOTSET") in ("NOTSET", "")
    pads = (attribute(node, "pads") if explicit else None) or [0] * 2 * rank
    if not len(dims) - 2 == len(strides) == len(dilations) == len(pads) / 2 == rank or 0 in strides:
        return None
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    return list(zip(reaches, strides, pads[:rank], pads[rank:], strict=True))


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
