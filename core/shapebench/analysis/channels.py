"""Channels that a lossy row has lost, which a cosine over the whole tensor does not show.

Healthy int8 also rounds away a nearly dead ReLU and a softmax's unlikely classes. So a channel
counts only if it is far above rounding, or on a scale of its own, as scores beside pixels are.
"""

from collections.abc import Sequence

import numpy as np

from shapebench.arrays import Array
from shapebench.check.equivalence import SENTINEL
from shapebench.results.document import LostChannels

ENOUGH = 8
"""Fewer values than this are small, or off, by chance."""
GAP, DWARFED = 4, 16
"""A scale of its own is `GAP` times under the next, and `DWARFED` times under the largest."""
FAINT, CLEAR = 0.02, 0.1
"""Changes in a score: one that a byte of its own would keep, and one that nobody would accept."""
ABOVE_ROUNDING = 1 / 32
"""Of a tensor's peak: several steps of a byte."""


def lost_channels(output: str, pairs: Sequence[tuple[Array, Array]]) -> LostChannels | None:
    """From each sample's output and the original's. Any axis of one length may hold channels."""
    pairs = [_ordinary(got, want) for got, want in pairs if want.size]
    if len({want.ndim for _, want in pairs}) != 1:
        return None
    found = []
    for axis, lengths in enumerate(zip(*(want.shape for _, want in pairs), strict=True)):
        if len(set(lengths)) == 1:
            got, want = (_by_channel(side, axis) for side in zip(*pairs, strict=True))
            if lost := np.flatnonzero(_lost(got, want)).tolist():
                found.append(LostChannels(output=output, axis=axis, channels=lost, of=len(want)))
    return max(found, key=lambda each: len(each.channels) / each.of, default=None)


def _ordinary(got: Array, want: Array) -> tuple[Array, Array]:
    """Without infinities, NaN and fill values."""
    got, want = ((abs(a) if a.dtype.kind == "c" else a).astype(np.float32) for a in (got, want))
    kept = (abs(want) < SENTINEL) & (abs(got) < SENTINEL)
    return np.where(kept, got, 0), np.where(kept, want, 0)


def _by_channel(arrays: Sequence[Array], axis: int) -> Array:
    return np.hstack([np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1) for a in arrays])


def _lost(got: Array, want: Array) -> Array:
    """Each row is a channel."""
    if not (filled := want.any(axis=0)).any():
        return np.zeros(len(want), bool)
    if not filled.all():  # A list of detections is padded with zeros.
        got, want = got[:, filled], want[:, filled]
    count, peaks, spans = want.shape[1], abs(want).max(axis=1), np.ptp(want, axis=1)
    several = min(ENOUGH, (count + 1) // 2)
    flat = np.ptp(got, axis=1) <= spans / 100 if count > 1 else got[:, 0] == 0
    alive = np.count_nonzero(want, axis=1)
    rectified = alive < 0.75 * count

    lost = np.zeros(len(want), bool)
    if count >= ENOUGH:
        rows = flat & ~rectified
        swings = abs(want[rows] - want[rows].mean(axis=1, keepdims=True))
        lost[rows] = (swings > ABOVE_ROUNDING * peaks.max()).sum(axis=1) >= several

    rows = _on_own_scale(peaks, GAP if count >= ENOUGH else DWARFED)
    rows &= ~rectified | ((alive >= ENOUGH) & (peaks > 2 * CLEAR))
    errors = abs(got[rows] - want[rows])
    drowned = np.linalg.norm(errors, axis=1) >= np.linalg.norm(want[rows], axis=1) / 2
    varied = spans[rows] >= np.maximum(FAINT, peaks[rows] / 10)
    wiped = flat[rows] & (varied | (drowned & (peaks[rows] >= FAINT)))
    garbled = drowned & ((errors >= CLEAR).sum(axis=1) >= several) & (count >= ENOUGH)
    lost[rows] |= wiped | garbled
    return lost


def _on_own_scale(peaks: Array, gap: float) -> Array:
    scales = np.sort(peaks)
    under_gaps = scales[:-1][scales[1:] > gap * scales[:-1]]
    if scales[-1] <= 1 + FAINT or not under_gaps.size:  # Probabilities are all on one scale.
        return np.zeros(len(peaks), bool)
    return np.asarray(peaks <= min(under_gaps[-1], scales[-1] / DWARFED))
