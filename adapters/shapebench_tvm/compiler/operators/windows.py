"""The sliding window of a convolution or a pool, as a strided view of the padded image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from shapebench_tvm.compiler.operators.op import Op
from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.mosaic import pad
from shapebench_tvm.compiler.tensors.sizes import Size, count_steps, expression, most, simplify
from shapebench_tvm.compiler.tensors.tensor import Tensor, constant


@dataclass(frozen=True)
class Slide:
    """A window along one axis."""

    taps: int
    stride: int
    dilation: int
    before: Size
    after: Size
    places: Size
    overhang: Size = 0
    """How far `ceil_mode` takes the last window beyond the padding."""

    @classmethod
    def of(cls, op: Op, axis: int, taps: int) -> Self:
        size, rank, mode = op[0].shape[2 + axis], op[0].rank - 2, op.get("auto_pad", "NOTSET")
        stride, dilation = (op.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        before, after = op.get("pads", [0] * 2 * rank)[axis::rank]
        reach = (taps - 1) * dilation + 1
        if mode.startswith("SAME"):
            places = count_steps(size, stride)
            lacking = simplify(most((places - 1) * stride + reach - size, 0))
            before = simplify((lacking + (mode == "SAME_LOWER")) // 2)
            return cls(taps, stride, dilation, before, simplify(lacking - before), places)
        room = simplify(size + before + after - reach)
        problem = f"the window of {op.label} is larger than its input"
        if not op.get("ceil_mode"):
            sizes.require(expression(room) >= 0, problem)
            return cls(taps, stride, dilation, before, after, simplify(room // stride + 1))
        sizes.require(expression(room) > -stride, problem)
        # No window may start in the padding at the end.
        places = sizes.least(count_steps(room, stride) + 1, count_steps(size + before, stride))
        overhang = simplify(most((places - 1) * stride - room, 0))
        return cls(taps, stride, dilation, before, after, simplify(places), overhang)


def slides(op: Op, kernel: Sequence[Size]) -> list[Slide]:
    if not sizes.is_fixed(*kernel):
        raise op.refuse("a kernel of an open size")
    return [Slide.of(op, axis, taps) for axis, taps in enumerate(kernel)]


def windows(x: Tensor, slides: Sequence[Slide], fill: float, *, channels_last: bool) -> Tensor:
    """From [batch, channel, *image] to [batch, *places, channel, *taps].

    `channels_last`: vectors will run across the channels, so those must be adjacent.
    """
    margins = [(0, 0), (0, 0), *((s.before, s.after + s.overhang) for s in slides)]
    reorder = channels_last and not (sizes.is_one(x.strides[1]) or sizes.is_one(x.shape[1]))
    x = pad(x, margins, constant(fill, x.dtype), [0, *range(2, x.rank), 1] if reorder else None)
    steps = list(zip(slides, x.strides[2:], strict=True))
    places = [(slide.places, step * slide.stride) for slide, step in steps]
    taps = [(slide.taps, step * slide.dilation) for slide, step in steps]
    return x.strided([(x.shape[0], x.strides[0]), *places, (x.shape[1], x.strides[1]), *taps])
