"""Which clone serves a request, and how the request is padded to fit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Shapes = Mapping[str, tuple[int, ...]]
Side = Literal["right", "left"]


@dataclass(frozen=True)
class CloneShapes:
    """A static build."""

    shapes: Shapes
    most_padding: int = 0
    """It also serves requests that are shorter by up to this much."""


@dataclass(frozen=True)
class Padding:
    """All the listed axes grow, or shrink, by the same amount."""

    dimension: str
    side: Side
    input_axes: Mapping[str, tuple[int, ...]]
    values: Mapping[str, float]
    output_axes: Mapping[str, tuple[int, ...]]

    def grown(self, shapes: Shapes, amount: int) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(n + amount * (a in self.input_axes.get(name, ())) for a, n in enumerate(s))
            for name, s in shapes.items()
        }

    def pad(self, feeds: Mapping[str, NDArray[Any]], amount: int) -> dict[str, NDArray[Any]]:
        padded = dict(feeds)
        for name, axes in self.input_axes.items():
            array = feeds[name]
            shape = [size + amount * (axis in axes) for axis, size in enumerate(array.shape)]
            padded[name] = np.full(shape, self.values[name], array.dtype)
            self._data(padded[name], axes, amount)[...] = array
        return padded

    def trim(self, name: str, output: NDArray[Any], amount: int) -> NDArray[Any]:
        axes = self.output_axes.get(name)
        return self._data(output, axes, amount) if axes else output

    def _data(self, array: NDArray[Any], axes: tuple[int, ...], amount: int) -> NDArray[Any]:
        part = slice(amount, None) if self.side == "left" else slice(-amount or None)
        return array[tuple([part if axis in axes else slice(None) for axis in range(array.ndim)])]


def route(
    shapes: Shapes, clones: Sequence[CloneShapes], padding: Padding | None
) -> tuple[int, int] | None:
    """The place of the clone that needs the least padding, and how much. None: the fallback."""
    fitting = []
    for place, clone in enumerate(clones):
        amount, grown = 0, {name: shapes[name] for name in clone.shapes}
        if padding:
            name, axes = next(iter(padding.input_axes.items()))
            amount = clone.shapes[name][axes[0]] - shapes[name][axes[0]]
            grown = padding.grown(grown, amount)
        if 0 <= amount <= clone.most_padding and grown == clone.shapes:
            fitting.append((place, amount))
    return min(fitting, key=lambda found: found[1], default=None)
