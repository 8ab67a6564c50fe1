"""What a decoder's inputs and outputs are for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapebench.arrays import Arrays, Packed
from shapebench.errors import Error

PROMPT, TOKEN = "shapebench/prompt", "shapebench/token"
"""In a request: the tokens that start a generation, or the one that continues it."""


@dataclass(frozen=True)
class CacheTensor:
    """An output that is an input of the next call."""

    past: str
    present: str
    dtype: str
    shape: tuple[int, ...]
    """Before the first token."""
    axis: int | None
    """That of the tokens. None for a state of one size, such as a recurrent layer's."""

    def holding(self, tokens: int) -> tuple[int, ...]:
        return tuple(tokens if axis == self.axis else size for axis, size in enumerate(self.shape))


@dataclass(frozen=True)
class Wiring:
    tokens: str
    logits: str
    vocabulary: int
    cache: tuple[CacheTensor, ...]
    cross: tuple[CacheTensor, ...] = ()
    """The encoder's keys and values, which only the first call computes."""
    mask: str | None = None
    positions: str | None = None
    cache_position: str | None = None
    branch: str | None = None
    """Of a merged decoder: false in the first call."""
    constants: Mapping[str, Packed] = field(default_factory=dict)
    from_encoder: Mapping[str, str] = field(default_factory=dict)
    """For inputs of the decoder, the output or input of the encoder that each is."""
    encoder_tokens: str | None = None
    """An encoder of text takes the prompt."""
    encoder_mask: str | None = None
    start: int | None = None
    """The decoder's first token, if there is an encoder."""
    stop: tuple[int, ...] = ()
    most_positions: int | None = None

    def request(self, prompt: Sequence[int], inputs: Arrays) -> Arrays:
        """The one that starts a generation. `inputs` are the encoder's."""
        ids = np.array(prompt, np.int64)
        if outside := [each for each in prompt if not 0 <= each < self.vocabulary]:
            cause = f"token {outside[0]} is not in the model's vocabulary of {self.vocabulary:,}"
            raise Error(cause, "Use the model's own tokenizer.")
        if not self.encoder_tokens:
            return inputs | {PROMPT: ids}
        return inputs | {PROMPT: np.array([self.start], np.int64), self.encoder_tokens: ids[None]}
