"""A tensor is a strided view of a node, as in NumPy, so most changes of shape cost nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapebench_tvm.compiler.tensors import sizes
from shapebench_tvm.compiler.tensors.sizes import Shape, Size, is_one, is_zero, same

Array: TypeAlias = NDArray[Any]


@dataclass(eq=False, kw_only=True)
class Node:
    """Values in row-major order. As it stands, an argument; subclasses compute theirs."""

    shape: Shape
    dtype: str
    name: str = "input"
    operands: tuple[Tensor, ...] = ()
    """What it reads once, in order. These may be computed on the way instead of being stored."""
    reads: tuple[Tensor, ...] = ()
    """What it needs in memory."""
    origin: str | None = None
    """The name of the ONNX node that it helps to compute."""
    distance: int = field(init=False)
    """The length of the longest way to it from an input or a constant."""

    def __post_init__(self) -> None:
        self.distance = max((x.node.distance + 1 for x in (*self.operands, *self.reads)), default=0)

    @cached_property
    def tensor(self) -> Tensor:
        return Tensor(self, self.shape, row_major(self.shape))


@dataclass(eq=False, kw_only=True)
class Constant(Node):
    array: Array


@dataclass(eq=False, kw_only=True)
class Dequantized(Constant):
    """Weights that are integers times scales. All three are laid out alike."""

    integers: Node
    scales: Node


@dataclass(eq=False, kw_only=True)
class Bits(Node):
    """The memory of what it reads, taken as another type."""


def constant(values: Any, dtype: str | None = None) -> Tensor:
    array = np.asarray(values, dtype, order="C")
    return Constant(shape=array.shape, dtype=array.dtype.name, array=array).tensor


def dequantized(integers: Array, scales: Array) -> Tensor:
    array = np.asarray(integers * scales, order="C")
    return Dequantized(
        shape=array.shape,
        dtype=array.dtype.name,
        array=array,
        integers=constant(integers).node,
        scales=constant(np.broadcast_to(scales, integers.shape)).node,
    ).tensor


def row_major(shape: Sequence[Size]) -> Shape:
    return tuple(sizes.product(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class Tensor:
    node: Node
    shape: Shape
    strides: Shape
    offset: Size = 0

    @property
    def dtype(self) -> str:
        return self.node.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> Size:
        return sizes.product(self.shape)

    @property
    def array(self) -> Array | None:
        """Its values, if they are constant."""
        fixed = sizes.is_fixed(self.offset, *self.shape, *self.strides)
        if not isinstance(self.node, Constant) or not fixed:
            return None
        flat = self.node.array.reshape(-1)[self.offset :]
        steps = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat, self.shape, steps, writeable=False)

    @property
    def order(self) -> list[int]:
        """Its axes as they lie in memory, the outermost first."""

        def depth(axis: int) -> float:
            still = is_one(self.shape[axis]) or is_zero(self.strides[axis])
            return -np.inf if still else -abs(sizes.typical(self.strides[axis]))

        return sorted(range(self.rank), key=depth)

    @cached_property
    def is_flat(self) -> bool:
        """Whether it is all of its node's values, in their order."""
        runs = self.runs()
        contiguous = not runs or (len(runs) == 1 and is_one(runs[0][1]))
        return contiguous and is_zero(self.offset) and same(self.size, self.node.tensor.size)

    @property
    def is_whole(self) -> bool:
        """Whether it is its node, index for index."""
        return sizes.same_shape(self.shape, self.node.shape) and self.is_flat

    def runs(self, axes: Iterable[int] | None = None) -> list[tuple[Size, Size]]:
        """The size and stride of each stretch of axes that one index could walk."""
        runs: list[tuple[Size, Size]] = []
        for axis in range(self.rank) if axes is None else axes:
            size, stride = self.shape[axis], self.strides[axis]
            if is_one(size):
                continue
            if runs and same(runs[-1][1], sizes.product([size, stride])):
                size = sizes.product([runs.pop()[0], size])
            runs.append((size, stride))
        return runs

    def strided(self, axes: Iterable[tuple[Size, Size]]) -> Tensor:
        """Another view from the same start, with this size and stride for each axis."""
        pairs = [(sizes.simplify(size), sizes.simplify(stride)) for size, stride in axes]
        return replace(self, shape=tuple(p[0] for p in pairs), strides=tuple(p[1] for p in pairs))

    def permute(self, axes: Iterable[int]) -> Tensor:
        """Axes of size 1 may be left out."""
        return self.strided((self.shape[axis], self.strides[axis]) for axis in axes)

    def unpermute(self, axes: Sequence[int]) -> Tensor:
        return self.permute(sorted(range(self.rank), key=axes.__getitem__))

    def move(self, axis: int, to: int) -> Tensor:
        axes = list(range(self.rank))
        axes.insert(to % self.rank, axes.pop(axis))
        return self.permute(axes)

    def slice(self, axis: int, start: Size, count: Size, step: int = 1) -> Tensor:
        axes = list(zip(self.shape, self.strides, strict=True))
        axes[axis] = (count, self.strides[axis] * step)
        offset = sizes.simplify(self.offset + start * self.strides[axis])
        return replace(self.strided(axes), offset=offset)

    def pick(self, axis: int, position: Size) -> Tensor:
        others = (a for a in range(self.rank) if a != axis % self.rank)
        return self.slice(axis, position, 1).permute(others)

    def at(self, index: Size) -> Tensor:
        """`pick` on the first axis, for an index that a kernel computes."""
        offset = self.offset + index * self.strides[0]
        return Tensor(self.node, self.shape[1:], self.strides[1:], offset)

    def unsqueeze(self, axis: int, size: Size = 1) -> Tensor:
        """Add an axis along which the values repeat."""
        axes = list(zip(self.shape, self.strides, strict=True))
        axes.insert(axis % (self.rank + 1), (size, 0))
        return self.strided(axes)

    def broadcast(self, shape: Sequence[Size]) -> Tensor:
        own = (0 if is_one(n) else s for n, s in zip(self.shape, self.strides, strict=True))
        return self.strided(zip(shape, [*[0] * (len(shape) - self.rank), *own], strict=True))

    def view(self, shape: Sequence[Size]) -> Tensor | None:
        """The same values in another shape of the same size, or None if that takes a copy."""
        runs, left = self.runs() or [(1, 1)], list(shape)
        if any(map(is_zero, self.shape)):
            runs = [(0, 1)]
        strides: list[Size] = []
        for number, (size, stride) in enumerate(runs, 1):
            ends = (n for n in range(1, len(left) + 1) if same(sizes.product(left[:n]), size))
            end = len(left) if number == len(runs) else next(ends, None)
            if end is None:
                return None
            strides += [stride * step for step in row_major(left[:end])]
            del left[:end]
        return self.strided(zip(shape, strides, strict=True))

    def split_as(self, shape: Sequence[Size]) -> Tensor:
        """`view`, where no copy can be needed: the tensor is flat, or axes are only divided."""
        view = self.view(shape)
        assert view is not None
        return view
