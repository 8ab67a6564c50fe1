"""The ways of keeping keys and values from one call to the next."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapebench.arrays import Array, dtype_named
from shapebench.deploy.generation.wiring import CacheTensor

ALIGNMENT = 64
SPARE_SLOTS = 256


class GrowingCache:
    """As the model was exported: each present is the next call's past."""

    def __init__(self, tensors: Sequence[CacheTensor]) -> None:
        self._tensors, self.length = tensors, 0
        self._held: dict[str, Any] = {}

    def clear(self) -> None:
        self._held = {t.past: np.zeros(t.shape, dtype_named(t.dtype)) for t in self._tensors}
        self.length = 0

    def feeds(self, count: int, slots: int | None) -> Mapping[str, Any]:
        """For a call with `count` tokens, on a graph with so many `slots`."""
        return self._held

    def append(self, outputs: Mapping[str, Any], count: int) -> None:
        self._held = {each.past: outputs[each.present] for each in self._tensors}
        self.length += count


class SharedBuffer(GrowingCache):
    """With room to spare, which an operator that knows the used length writes into."""

    _room = 0

    def clear(self) -> None:
        super().clear()
        self._room = 0

    def feeds(self, count: int, slots: int | None) -> Mapping[str, Any]:
        if self.length + count > self._room:
            self._room = self.length + count + SPARE_SLOTS
            for each in self._tensors:
                old = np.asarray(self._held[each.past])
                self._held[each.past] = new = np.zeros(each.holding(self._room), old.dtype)
                new[tuple(map(slice, old.shape))] = old
        return self._held


class StaticCache(GrowingCache):
    """Padded on the left, as a model's batches are, so there is no gap before the new tokens.

    Nothing is moved for that. A tensor is a window on a flat buffer, and sliding the window by
    one token turns the first slot of each head, which is padding, into the last of the one before.
    """

    def __init__(self, tensors: Sequence[CacheTensor], most: int) -> None:
        super().__init__(tensors)
        self._slots = -1
        self._strides = [math.prod(t.shape[(t.axis or 0) + 1 :]) for t in tensors]
        self._buffers = [
            _aligned_zeros(math.prod(each.holding(most)) + most * stride, each.dtype)
            for each, stride in zip(tensors, self._strides, strict=True)
        ]
        self._shapes: list[tuple[tuple[int, ...], int]] = []
        self._before = [(slice(None),) * (each.axis or 0) for each in tensors]

    def clear(self) -> None:
        """What is left in the buffers is masked."""
        self.length, self._slots = 0, -1

    def feeds(self, count: int, slots: int | None) -> Mapping[str, Any]:
        if slots is not None and slots != self._slots:
            self._resize(slots)
        return self._held

    def append(self, outputs: Mapping[str, Any], count: int) -> None:
        """The outputs are the new entries alone, and those after `count` are padding."""
        if self.length + count > self._slots:
            self._resize(self.length + count)
        self.length += count
        self._slide()
        last, real = slice(self._slots - count, None), slice(count)
        for each, before in zip(self._tensors, self._before, strict=True):
            self._held[each.past][*before, last] = np.asarray(outputs[each.present])[*before, real]

    def _slide(self) -> None:
        windows = zip(self._tensors, self._buffers, self._strides, self._shapes, strict=True)
        self._held = {
            each.past: buffer[self.length * stride :][:size].reshape(shape)
            for each, buffer, stride, (shape, size) in windows
        }

    def _resize(self, slots: int) -> None:
        old, self._slots = self._held, slots
        self._shapes = [(shape := t.holding(slots), math.prod(shape)) for t in self._tensors]
        self._slide()
        for each, before in zip(self._tensors, self._before, strict=True) if self.length else ():
            used = (*before, slice(-self.length, None))
            self._held[each.past][used] = old[each.past][used].copy()


def _aligned_zeros(size: int, dtype: str) -> Array:
    kind = dtype_named(dtype)
    memory = np.zeros(size * kind.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(size, kind, memory, -memory.ctypes.data % ALIGNMENT)
