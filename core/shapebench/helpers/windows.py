"""The arithmetic of a convolution's or a pool's window, as ONNX defines it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Size: TypeAlias = Any
"""An int, or an expression. For those, pass the functions that Python's operators lack."""
Binary: TypeAlias = Callable[[Size, Size], Size]


def _ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class SlidingWindow(NamedTuple):
    """What a node's attributes say of one spatial axis."""

    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    auto_pad: str = "NOTSET"

    @staticmethod
    def axes(kernel: Sequence[int], attribute: Callable[[str], Any]) -> list[SlidingWindow]:
        """`attribute` gives a value by its name, or None. ValueError if they do not fit."""
        rank, mode, pads = len(kernel), attribute("auto_pad") or "NOTSET", attribute("pads")
        pads = pads if pads and mode == "NOTSET" else [0] * 2 * rank
        strides, dilations = (attribute(name) or [1] * rank for name in ("strides", "dilations"))
        if not len(strides) == len(dilations) == len(pads) / 2 == rank or 0 in strides:
            raise ValueError("strides, dilations or pads that do not fit the kernel")
        columns = zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
        return [SlidingWindow(*column, mode) for column in columns]

    @property
    def is_same(self) -> bool:
        """Whether the padding follows from the input's size."""
        return self.auto_pad.startswith("SAME")

    @property
    def reach(self) -> int:
        """From the first tap through the last."""
        return (self.taps - 1) * self.dilation + 1

    def span(self, places: Size) -> Size:
        """How much the window covers in so many places, which is what a ConvTranspose makes."""
        return (places - 1) * self.stride + self.reach

    def room(self, size: Size) -> Size:
        """How far the window can move within `before` and `after`. Negative: it does not fit."""
        return size + (self.before + self.after - self.reach)

    def places(
        self,
        size: Size,
        ceil_mode: bool = False,
        *,
        ceil_div: Binary = _ceil_div,
        minimum: Binary = min,
    ) -> Size:
        """The output's size."""
        if self.is_same:
            return ceil_div(size, self.stride)
        if not ceil_mode:
            return ceil_div(self.room(size) + 1, self.stride)
        # No window may start in the padding at the end.
        starts = ceil_div(size + self.before, self.stride)
        return minimum(ceil_div(self.room(size), self.stride) + 1, starts)

    def padding(
        self, size: Size, places: Size, *, maximum: Binary = max
    ) -> tuple[Size, Size, Size]:
        """Before, after, and how far `ceil_mode` takes the last window beyond that."""
        lacking = maximum(self.span(places) - size - (self.before + self.after), 0)
        if not self.is_same:
            return self.before, self.after, lacking
        before = (lacking + (self.auto_pad == "SAME_LOWER")) // 2
        return before, lacking - before, 0
