"""`--feed-back`."""

from collections.abc import Mapping

from shapebench.config.keywords import Texts, words
from shapebench.errors import Error

FeedBack = tuple[tuple[str, str], ...]
"""Each an output, and the input of the next call that it is."""


def parse_feed_back(typed: Texts | Mapping[str, str]) -> FeedBack:
    if isinstance(typed, Mapping):
        return tuple(typed.items())
    pairs = []
    for word in words(typed):
        output, _, fed = (name.strip() for name in word.partition("="))
        if not (output and fed):
            raise Error(
                f"cannot read --feed-back {word}", "Write OUTPUT=INPUT, as in stateN=state."
            )
        pairs.append((output, fed))
    return tuple(pairs)
