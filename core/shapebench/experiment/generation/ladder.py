"""The sizes of a static cache. A step pays for all of its cache, so it takes the smallest."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapebench.config.generation import GenerationConfig
from shapebench.deploy.generation.layout import Part
from shapebench.errors import Error

GRAIN, LONGEST_CHUNK = 64, 128
MOST_SIZES, LEAST_GROWTH = 3, 1.5
WORTH_HALVING = 512
KEPT_SIZE = 1024
"""A generator that is kept holds at least this many, so that it serves other prompts too."""


@dataclass(frozen=True)
class Ladder:
    sizes: tuple[int, ...]
    chunk: int
    """1 if prompts are read token by token."""
    most_positions: int | None

    def parts(self) -> tuple[Part, ...]:
        def slots(size: int, tokens: int) -> int:
            """A graph's own tables may end at the model's last position."""
            return min(size, (self.most_positions or size + tokens) - tokens)

        chunks = [Part("chunk", self.chunk, slots(size, self.chunk)) for size in self.sizes]
        steps = [Part("step", 1, slots(size, 1)) for size in self.sizes]
        return tuple(dict.fromkeys([*(chunks if self.chunk > 1 else []), *steps]))


def choose_ladder(
    spans: Sequence[tuple[int, int]], config: GenerationConfig, most: int | None, kept: bool
) -> Ladder:
    """`spans` are the lengths of each workload's prompt and of its whole text."""
    sizes = tuple(config.cache_sizes) or _sizes(spans, most, kept)
    if config.chunk and config.chunk >= sizes[-1]:
        cause = f"--chunk {config.chunk:,} leaves no room in a cache of {sizes[-1]:,}"
        raise Error(cause, "Give a smaller --chunk, or a larger --cache-size.")
    # The last token of a prompt is a step, as only that computes logits.
    needed = max((prompt for prompt, _ in spans), default=1) - 1
    usual = min(LONGEST_CHUNK, _round_up(max(needed, kept), GRAIN // 4), sizes[-1] // 2)
    return Ladder(sizes, config.chunk or max(usual, 1), most)


def _sizes(spans: Sequence[tuple[int, int]], most: int | None, kept: bool) -> tuple[int, ...]:
    wanted = {_round_up(total, GRAIN) for _, total in spans}
    top = max(wanted)
    if top >= WORTH_HALVING and min(prompt for prompt, _ in spans) < top // 4 < min(wanted):
        wanted.add(_round_up(top // 2, GRAIN))
    wanted |= {KEPT_SIZE} if kept and top < KEPT_SIZE else set()
    sizes: list[int] = []
    for size in sorted({min(size, most or size) for size in wanted}, reverse=True):
        if not sizes or size * LEAST_GROWTH <= sizes[-1]:
            sizes.append(size)
    return tuple(sorted(sizes[:MOST_SIZES]))


def _round_up(number: int, grain: int) -> int:
    return -(-number // grain) * grain
