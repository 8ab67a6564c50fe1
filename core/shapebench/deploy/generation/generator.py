"""A loaded generator."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapebench.arrays import Arrays
from shapebench.backend import Session
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.generation.decoding import Decoding
from shapebench.deploy.generation.layout import Layout
from shapebench.deploy.generation.wiring import PROMPT
from shapebench.deploy.guards import guard
from shapebench.deploy.manifest import Manifest
from shapebench.deploy.model import Model, Source
from shapebench.errors import Error

AGAIN = "make it again with `shapebench generate"


class Generator(Model):
    """Each generation has a cache of its own, so several may be under way."""

    def __init__(
        self,
        layout: Layout,
        manifests: Sequence[Manifest],
        sessions: Sequence[Session],
        sources: Sequence[Source] = (),
    ) -> None:
        super().__init__(manifests[0], sessions, Bundle(), sources)
        self._layout, self._manifests, wiring = layout, manifests, layout.wiring
        own = manifests[0].inputs if layout.parts[0].role == "encoder" else ()
        made = (wiring.encoder_tokens, wiring.encoder_mask)
        self.inputs, self.outputs = tuple(spec for spec in own if spec.name not in made), ()

    def run(self, feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        raise Error("this is a generator", "Call its generate(ids, max_new_tokens=N).")

    def generate(
        self,
        ids: Sequence[int],
        max_new_tokens: int = 64,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        stop: Collection[int] | None = None,
    ) -> Iterator[int]:
        wiring = self._layout.wiring
        if not (prompt := _integers(ids, "the prompt")):
            raise Error("the prompt is empty", "Give one token id or more.")
        ends = wiring.stop if stop is None else _integers(stop, "stop")
        if not isinstance(max_new_tokens, int | np.integer) or max_new_tokens < 0:
            raise Error(f"max_new_tokens is {max_new_tokens!r}", "Give 0 or more.")
        request = wiring.request(prompt, guard(self.inputs, inputs or {}))
        self._check_lengths(len(prompt), request[PROMPT].size + max_new_tokens)
        return self._tokens(request, max_new_tokens, ends)

    def _check_lengths(self, prompt: int, total: int) -> None:
        wiring, size = self._layout.wiring, self._layout.cache_size
        needed = f"the prompt and the new tokens come to {total:,}"
        if wiring.most_positions and total > wiring.most_positions:
            cause = f"{needed}, and the model has {wiring.most_positions:,} positions"
            raise Error(cause, "Lower max_new_tokens, or shorten the prompt.")
        if size and total > size:
            remedy = f"Lower max_new_tokens, or {AGAIN} --cache-size {total}`."
            raise Error(f"{needed}, and the cache holds {size:,}", remedy)
        fixed = self._layout.parts[0].tokens if wiring.encoder_tokens else None
        if fixed and (prompt > fixed or (prompt < fixed and not wiring.encoder_mask)):
            remedy = f"Give that many, or {AGAIN} --prompt-tokens {prompt}`."
            raise Error(
                f"the prompt has {prompt:,} tokens, and the encoder takes {fixed:,}", remedy
            )

    def _tokens(self, request: Arrays, most: int, stop: Collection[int]) -> Iterator[int]:
        steps = [partial(self._step, place) for place in range(len(self._manifests))]
        decoding, token = Decoding(self._layout, self._manifests, steps), 0
        for number in range(most):
            logits = decoding.feed(np.array([token])) if number else decoding.start(request)
            yield (token := int(logits.argmax()))
            if token in stop:
                return

    def _step(
        self, place: int, feeds: Mapping[str, Any], state: Mapping[int, str], in_place: bool
    ) -> Sequence[Any]:
        """Another generation's call may come before this one's outputs are read."""
        with (part := self._parts[place]).lock:
            outputs = (part.session or part.reopen()).step(feeds, state, in_place)
            return [each if n in state else np.array(each) for n, each in enumerate(outputs)]


def _integers(given: Collection[int], what: str) -> list[int]:
    try:
        return [*map(operator.index, given)]
    except TypeError:
        raise Error(f"{what} is not a list of token ids", "Give a flat list of integers.") from None
