"""One generation at a time, over the graphs of a generator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapebench.arrays import Array, Arrays, dtype_named
from shapebench.deploy.generation.caches import GrowingCache, SharedBuffer, StaticCache
from shapebench.deploy.generation.layout import Layout, Part, Role
from shapebench.deploy.generation.wiring import PROMPT
from shapebench.deploy.manifest import Manifest

Step = Callable[[Mapping[str, Any], Mapping[int, str], bool], Sequence[Any]]
"""A session's `step`."""


@dataclass(frozen=True)
class _Graph:
    part: Part
    step: Step
    types: Mapping[str, np.dtype[Any]]
    ranks: Mapping[str, int]
    outputs: Sequence[str]
    state: Mapping[int, str]


class Decoding:
    def __init__(
        self, layout: Layout, manifests: Sequence[Manifest], steps: Sequence[Step]
    ) -> None:
        self._layout, self._wiring = layout, (wiring := layout.wiring)
        self._graphs: dict[Role, list[_Graph]] = {
            "encoder": [],
            "first": [],
            "chunk": [],
            "step": [],
        }
        pasts = {} if layout.cache_size else {each.present: each.past for each in wiring.cache}
        for part, manifest, step in zip(layout.parts, manifests, steps, strict=True):
            types = {spec.name: dtype_named(spec.dtype) for spec in manifest.inputs}
            ranks = {spec.name: len(spec.shape or (1, 1)) for spec in manifest.inputs}
            outputs = [spec.name for spec in manifest.outputs]
            state = {n: pasts[name] for n, name in enumerate(outputs) if pasts.get(name) in types}
            self._graphs[part.role].append(_Graph(part, step, types, ranks, outputs, state))
        if layout.cache_size:
            self._cache: GrowingCache = StaticCache(wiring.cache, layout.cache_size)
        else:
            self._cache = (SharedBuffer if layout.in_place else GrowingCache)(wiring.cache)
        self._constants = {name: packed.array() for name, packed in wiring.constants.items()}
        self._held: dict[str, Any] = {}

    def start(self, request: Arrays) -> Array:
        """The logits after the prompt. They hold until the next call."""
        wiring, prompt = self._wiring, request[PROMPT]
        self._cache.clear()
        self._held = {each.past: np.zeros(each.shape, each.dtype) for each in wiring.cross}
        self._held |= self._constants | self._encoded(request)
        first = self._graphs["first"] or (self._graphs["step"] if wiring.cross else [])
        if not first:
            return self.feed(prompt)
        count = first[0].part.tokens or len(prompt)
        outputs = self._call(first[0], prompt[:count])
        self._held |= {each.past: np.array(outputs[each.present]) for each in wiring.cross}
        return self.feed(prompt[count:]) if count < len(prompt) else self._last(outputs)

    def feed(self, tokens: Array) -> Array:
        """The logits after these too."""
        while len(tokens) > 1 and (chunk := self._fitting("chunk")):
            count = min(chunk.part.tokens or 1, len(tokens) - 1)
            self._call(chunk, tokens[:count])
            tokens = tokens[count:]
        while len(tokens):
            graph = self._fitting("step")
            assert graph, "callers keep within the cache"
            count = graph.part.tokens or len(tokens)
            outputs, tokens = self._call(graph, tokens[:count]), tokens[count:]
        return self._last(outputs)

    def _fitting(self, role: Role) -> _Graph | None:
        """The smallest that has room for the cache."""
        length = self._cache.length
        return next((g for g in self._graphs[role] if length <= (g.part.slots or length)), None)

    def _last(self, outputs: Mapping[str, Any]) -> Array:
        logits: Array = outputs[self._wiring.logits]
        return logits.reshape(-1)[-logits.shape[-1] :]

    def _encoded(self, request: Arrays) -> Arrays:
        wiring = self._wiring
        for graph in self._graphs["encoder"]:
            feeds = dict(request)
            if name := wiring.encoder_tokens:
                padding = (0, 0), (0, (graph.part.tokens or feeds[name].size) - feeds[name].size)
                feeds[wiring.encoder_mask or ""] = np.pad(np.ones_like(feeds[name]), padding)
                feeds[name] = np.pad(feeds[name], padding)
            feeds = {name: np.asarray(feeds[name], kind) for name, kind in graph.types.items()}
            made = feeds | dict(zip(graph.outputs, graph.step(feeds, {}, False), strict=True))
            return {name: np.array(made[source]) for name, source in wiring.from_encoder.items()}
        return {}

    def _call(self, graph: _Graph, tokens: Array) -> dict[str, Any]:
        wiring, cache, count = self._wiring, self._cache, len(tokens)
        size, length = graph.part.tokens or count, cache.length
        slots = length if graph.part.slots is None else graph.part.slots
        # A chunk is padded with its last token, which the real ones come before and so cannot see.
        places = np.minimum(np.arange(size), count - 1)
        rows = {
            wiring.tokens: tokens[places],
            wiring.positions: length + places,
            wiring.cache_position: length + places,
            wiring.mask: np.arange(slots + size) >= slots - length,
            wiring.branch: np.array([length > 0]),
        }
        known = {**self._held, **cache.feeds(count, graph.part.slots)}
        feeds = {
            name: known[name]
            if name in known
            else np.array(rows[name], kind, ndmin=graph.ranks[name])
            for name, kind in graph.types.items()
        }
        results = graph.step(feeds, graph.state, self._layout.in_place)
        outputs = dict(zip(graph.outputs, results, strict=True))
        cache.append(outputs, count)
        return outputs
