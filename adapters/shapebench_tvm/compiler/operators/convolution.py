"""Convolutions of any rank. Their results lie with the channels last, and stay that way."""

import operator
from collections.abc import Sequence

from shapebench.helpers import SlidingWindow
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.operators.op import Op, Rules
from shapebench_tvm.compiler.operators.windows import (
    WindowAxis,
    is_inside,
    padding_share,
    window_axes,
    windows,
)
from shapebench_tvm.compiler.schedules import winograd
from shapebench_tvm.compiler.schedules.contraction import contract
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.concat import pad
from shapebench_tvm.compiler.tensors.maps import Index, per_channel, pointwise, reshape
from shapebench_tvm.compiler.tensors.scalars import DOT, Expr, Fold
from shapebench_tvm.compiler.tensors.sizes import Size, count_steps, simplify
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant

_MOST_PADDING = 0.15
"""Where memory is scarce, more is not stored: each tap is tested instead, which is slower."""


def convolve(
    cpu: CpuTarget,
    x: Tensor,
    w: Tensor,
    window: Sequence[WindowAxis],
    groups: int,
    fold: Fold = DOT,
) -> Tensor:
    """[batch, channel, *image] with [filter, channel of its group, *taps]."""
    filters, depth, *taps = w.shape
    channels = sizes.unify(x.shape[1], depth * groups, "a Conv's filters do not fit its input")
    is_depthwise, rows = groups > 1 and sizes.is_one(depth), x.rank - 1
    # Padding is a copy anyway, after which a row of the window is one stretch of memory.
    is_padded = not all(sizes.is_zero(n) for axis in window for n in (axis.before, axis.after))
    fill = None if cpu.is_bare and padding_share(window, x.shape[2:]) > _MOST_PADDING else 0
    channels_last = is_depthwise or (is_padded and fill is not None)
    patches = windows(x.slice(1, 0, channels), window, fill, channels_last=channels_last)

    def inside(at: Index) -> Expr:
        return is_inside(window, x.shape[2:], at[2 : rows + 1], at[-len(window) :])

    mask = inside if fill is None else None
    places, each = patches.shape[:rows], simplify(filters // groups)
    w = w.split_as([groups, each, depth, *taps])
    if is_depthwise:  # Vectors run across the groups, once for each filter of a group.
        left, right = patches.unsqueeze(0, each), w.pick(2, 0).move(1, 0)
        y = contract(cpu, "depthwise", left, right, (1, rows), fold, 0, mask).move(0, -1)
    else:
        left = patches.split_as([*places, groups, depth, *taps]).move(rows, 0)
        y = contract(cpu, "conv", left.unsqueeze(rows + 1, each), w, (1, rows), fold, 0, mask)
        y = y.move(0, -2)
    return reshape(y, [*places, filters]).move(-1, 1)


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else pointwise(operator.add, y, per_channel(bias, y.rank))


def _conv(op: Op) -> Tensor:
    x, w, groups = op[0], op[1], op.get("group", 1)
    window = window_axes(op, w.shape[2:])
    y = _by_winograd(op.cpu, x, w, window) if groups == 1 else None
    return with_bias(y or convolve(op.cpu, x, w, window, groups), op.optional(2))


def _by_winograd(
    cpu: CpuTarget, x: Tensor, w: Tensor, window: Sequence[WindowAxis]
) -> Tensor | None:
    """Whether it pays depends on the image's size, and it makes the weights larger."""
    is_plain = len(window) <= 2 and all(a.stride == a.dilation == 1 for a in window)
    is_wanted = cpu.options.winograd and cpu.is_llvm and not cpu.shares_weights
    if not (is_plain and is_wanted and sizes.is_fixed(*x.shape[1:]) and x.dtype == "float32"):
        return None
    if len(window) == 1:
        flat = WindowAxis(taps=1, stride=1, dilation=1, before=0, after=0, places=1)
        y = _by_winograd(cpu, x.unsqueeze(2), w.unsqueeze(2), [flat, *window])
        return y and y.pick(2, 0)
    if w.array is None or w.shape[1] != x.shape[1]:
        return None
    batch = x.shape[0] if sizes.is_fixed(x.shape[0]) else 1
    tiling = winograd.best_tiling(cpu, batch, [axis.places for axis in window], w.array)
    if tiling is None:
        return None
    return winograd.convolve(cpu, x, w.array, [axis.before for axis in window], tiling)


def _conv_transpose(op: Op) -> Tensor:
    """With stride s, y[q * s + r] is the sum over t of x[q - t] * w[t * s + r].

    That is an ordinary convolution with a set of filters for each phase r, and no zeros inserted.
    """
    x, w, groups, rank = op[0], op[1], op.get("group", 1), op[0].rank - 2
    if not sizes.is_fixed(*w.shape):
        raise op.refuse("a kernel of an open size")
    op.ignore("kernel_shape")
    declared = SlidingWindow.axes(w.shape[2:], op.get)
    strides = [along.stride for along in declared]
    depth, each, window, crops = w.shape[0] // groups, w.shape[1], [], []
    for axis, along in enumerate(declared):
        w = _by_phase(w.move(2, -1), along)
        taps, (start, count) = w.shape[-2], _crop(op, axis, along)
        places = count_steps(start + count, along.stride)
        after = simplify(sizes.most(places - x.shape[2 + axis], 0))
        window.append(WindowAxis(taps, 1, 1, taps - 1, after, places))
        crops.append((start, count))

    # From [group, channel, filter, tap, phase, tap, phase...] to [group, *phases, filter, ...].
    w = w.split_as([groups, depth, *w.shape[1:]])
    w = w.permute([0, *range(4, w.rank, 2), 2, 1, *range(3, w.rank, 2)])
    filters = reshape(w, [sizes.product(w.shape[: rank + 2]), *w.shape[rank + 2 :]])
    y = convolve(op.cpu, x, filters, window, groups).move(1, -1)
    y = y.split_as([*y.shape[:-1], groups, *strides, each])
    woven = [axis for n in range(rank) for axis in (1 + n, rank + 2 + n)]
    image = [simplify(s.places * stride) for s, stride in zip(window, strides, strict=True)]
    y = reshape(y.permute([0, *woven, rank + 1, -1]), [x.shape[0], *image, groups * each])
    for axis, (start, count) in enumerate(crops, 1):
        y = y.slice(axis, start, count)
    return with_bias(y.move(-1, 1), op.optional(2))


def _by_phase(w: Tensor, window: SlidingWindow) -> Tensor:
    """From [..., tap] to [..., tap, phase], with the taps reversed."""
    zero, (*outer, count) = constant(0, w.dtype), w.shape
    still = [(0, 0)] * len(outer)
    stride, dilation, reach = window.stride, window.dilation, window.reach
    spread = pad(w.unsqueeze(-1), [*still, (0, 0), (0, dilation - 1)], zero)
    w = reshape(spread, [*outer, count * dilation]).slice(-1, 0, reach)
    taps = count_steps(reach, stride)
    w = pad(w, [*still, (0, taps * stride - reach)], zero).split_as([*outer, taps, stride])
    return w.slice(-2, taps - 1, taps, -1)


def _crop(op: Op, axis: int, window: SlidingWindow) -> tuple[Size, Size]:
    """The start and length of what is kept along an axis."""
    size, rank = op[0].shape[2 + axis], op[0].rank - 2
    full = simplify(window.span(size) + op.get("output_padding", [0] * rank)[axis])
    if shape := op.get("output_shape"):
        count = shape[axis - rank]
    elif window.is_same:
        count = simplify(sizes.least(size * window.stride, full))
    else:
        before, after = window.before, window.after
        sizes.require(sizes.expression(full) >= before + after, f"{op.label} crops everything")
        return before, simplify(full - before - after)
    excess = simplify(sizes.most(full - count, 0))
    return simplify((excess + (window.auto_pad != "SAME_UPPER")) // 2), count


RULES: Rules = {"Conv": _conv, "ConvTranspose": _conv_transpose}
