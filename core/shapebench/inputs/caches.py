"""A decoder's cache that it made itself, stretched to any size."""

from dataclasses import dataclass

import numpy as np

from shapebench.arrays import Array

_JITTER = 0.02


@dataclass(frozen=True)
class RealCache:
    entries: Array
    axis: int
    """That of the tokens, of which there are several."""

    def stretched(self, shape: tuple[int, ...], seed: int, number: int) -> Array:
        """The first token, on which attention rests, stays first and alone. The others repeat."""
        places = [
            np.arange(size) % have for size, have in zip(shape, self.entries.shape, strict=True)
        ]
        slots, others = np.arange(shape[self.axis]), self.entries.shape[self.axis] - 1
        places[self.axis] = np.where(slots, 1 + (slots - 1 + number) % others, 0)
        # No two rows are equal, or mixing them up would not show.
        random = np.random.default_rng([seed, number])
        jitter = 1 + _JITTER * random.standard_normal(shape, np.float32)
        return np.asarray(self.entries[np.ix_(*places)] * jitter, self.entries.dtype, order="C")
