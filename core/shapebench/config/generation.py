"""What to generate, and with which cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shapebench.config.keywords import File, Texts, at_least, texts
from shapebench.config.state import FeedBack, parse_feed_back
from shapebench.config.threads import Counts, parse_counts
from shapebench.errors import Error

DEFAULT_NEW_TOKENS = 64


@dataclass(frozen=True)
class GenerationConfig:
    lengths: Sequence[int] = ()
    """Of made-up prompts. Each is a workload."""
    prompts: Sequence[str] = ()
    file: Path | None = None
    """With more prompts."""
    new_tokens: int | None = None
    cache_sizes: Sequence[int] = ()
    chunk: int | None = None
    feed_back: FeedBack = ()

    @staticmethod
    def parse(
        prompt_tokens: Counts = None,
        prompt: Texts = None,
        prompts: File | None = None,
        new_tokens: int | None = None,
        cache_size: Counts = None,
        chunk: int | None = None,
        feed_back: Texts | Mapping[str, str] = None,
    ) -> "GenerationConfig":
        at_least(2, new_tokens=new_tokens)  # The speed is that after the first.
        at_least(1, chunk=chunk)
        lengths, typed = parse_counts(prompt_tokens, "prompt-tokens"), texts(prompt)
        if lengths and (typed or prompts is not None):
            other = "--prompt" if typed else "--prompts"
            raise Error(f"--prompt-tokens and {other} both give the prompt", "Give one of them.")
        sizes = parse_counts(cache_size, "cache-size")
        at_least(2, cache_size=min(sizes, default=None))
        file = None if prompts is None else Path(prompts).expanduser()
        wired = parse_feed_back(feed_back)
        return GenerationConfig(lengths, typed, file, new_tokens, sizes, chunk, wired)
