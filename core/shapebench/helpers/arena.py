"""Offsets in one block of memory, such that buffers that are live together never overlap."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Buffer(NamedTuple):
    """`size` bytes that must stay intact from step `first` through step `last`."""

    size: int
    first: int
    last: int


class Arena(NamedTuple):
    size: int
    offsets: tuple[int, ...]
    """In the order of the buffers."""
    lower_bound: int
    """The most that is live at once. No plan is smaller."""
    peak_step: int


def plan_arena(buffers: Sequence[Buffer], alignment: int = 64) -> Arena:
    """First fit, in the best of a few orders. Each offset is a multiple of `alignment`."""
    if alignment < 1 or not all(size >= 0 and 0 <= first <= last for size, first, last in buffers):
        raise ValueError("an arena needs alignment >= 1, size >= 0 and 0 <= first <= last")
    buffers = [Buffer(size + -size % alignment, first, last) for size, first, last in buffers]
    live = np.zeros(max((each.last for each in buffers), default=0) + 1, np.int64)
    for size, first, last in buffers:
        live[first : last + 1] += size
    crowded = [(-int(live[first : last + 1].max()), -size) for size, first, last in buffers]
    large = [(-size, first) for size, first, _ in buffers]
    lasting = [(first - last, -size) for size, first, last in buffers]

    bound, plans = int(live.max()), []
    for keys in (crowded, large, lasting):
        offsets = _first_fit(buffers, sorted(range(len(keys)), key=keys.__getitem__), len(live))
        ends = (offset + each.size for offset, each in zip(offsets, buffers, strict=True))
        plans.append(Arena(max(ends, default=0), offsets, bound, int(live.argmax())))
        if plans[-1].size == bound:
            break
    return min(plans, key=lambda plan: plan.size)


def _first_fit(buffers: Sequence[Buffer], order: Iterable[int], steps: int) -> tuple[int, ...]:
    taken: list[list[tuple[int, int]]] = [[] for _ in range(steps)]
    offsets = [0] * len(buffers)
    for index in order:
        size, first, last = buffers[index]
        lifetime, offset = taken[first : last + 1], 0
        for start, end in sorted(set().union(*lifetime)):
            if start - offset >= size:
                break
            offset = max(offset, end)
        offsets[index], span = offset, (offset, offset + size)
        for spans in lifetime:
            spans.append(span)
    return tuple(offsets)
