"""`--threads` and `--concurrency`: one count each, or lists to sweep."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shapebench.backend import Resources
from shapebench.config.keywords import at_least, words
from shapebench.errors import Error

Counts = int | str | Sequence[int | str] | None
"""A number, a list, or text such as `1,2,4`."""


@dataclass(frozen=True)
class ThreadSweep:
    threads: tuple[int, ...]
    """Empty for the host's default."""
    concurrency: tuple[int, ...]

    @staticmethod
    def parse(threads: Counts, concurrency: Counts) -> "ThreadSweep":
        made = ThreadSweep(
            parse_counts(threads, "threads"), parse_counts(concurrency, "concurrency") or (1,)
        )
        if made.threads:  # Each count must be in some combination.
            _check_split(made.threads[0], made.concurrency[0])
            _check_split(made.threads[-1], made.concurrency[-1])
        return made

    def combinations(self, default_threads: int) -> dict[str, Resources]:
        """By what each adds to a workload's id. None has more requests than threads."""
        found = {}
        for typed, at_once in itertools.product(self.threads or [0], self.concurrency):
            if (threads := typed or max(default_threads, at_once)) >= at_once:
                suffix = f" threads={threads}" * (len(self.threads) > 1)
                suffix += f" concurrency={at_once}" * (len(self.concurrency) > 1)
                found[suffix] = Resources(threads, at_once)
        return found


def one_count(threads: Counts, command: str) -> int | None:
    """For a command that cannot sweep."""
    if len(counts := parse_counts(threads, "threads")) > 1:
        remedy = f"Find the best with `shapebench run --threads {','.join(map(str, counts))}`."
        raise Error(f"{command} takes one number of --threads, not a list", remedy)
    return counts[0] if counts else None


def _check_split(threads: int, concurrency: int) -> None:
    if concurrency > threads:
        cause = f"{concurrency} requests at once need more than --threads {threads}"
        raise Error(cause, f"Each takes a thread of its own: give --threads {concurrency}.")


def parse_counts(typed: Counts, name: str) -> tuple[int, ...]:
    if typed is None:
        return ()
    parts = typed if isinstance(typed, Iterable) and not isinstance(typed, str) else [typed]
    try:
        counts = sorted({int(word) for word in words([*map(str, parts)]) or [""]})
    except ValueError:
        remedy = "Give a whole number, or a list such as 1,2,4."
        raise Error(f"--{name} cannot be {typed!r}", remedy) from None
    at_least(1, **{name: counts[0]})
    return tuple(counts)
