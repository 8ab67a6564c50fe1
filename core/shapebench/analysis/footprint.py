"""What a settled time leaves out, and may yet decide between rows: memory, and first sights."""

from collections.abc import Iterator, Sequence

from shapebench.results.document import Row
from shapebench.results.wording import figure, label

LEAST_MB = 2.0
"""Below this, a difference in memory is the allocator's."""
DEARER = 1.2
"""First sights have no interval, so only a ratio above this counts as a difference."""


def leanest(tied: Sequence[Row]) -> Iterator[str]:
    peaks = sorted((row.memory_mb.peak, label(row)) for row in tied if row.memory_mb)
    if len(peaks) < 2:
        return
    (least, name), (following, _), most = peaks[0], peaks[1], peaks[-1][0]
    if most - least < LEAST_MB:
        yield f"The rows that cannot be told apart are as lean as each other: {most:.0f} MB."
    else:
        others = " to ".join(dict.fromkeys(f"{mb:.0f}" for mb in (following, most)))
        sizes = f"{least:.0f} MB, against {others}"
        yield f"Of the rows that cannot be told apart, {name} is the leanest: {sizes}."


def first_sights(use: Sequence[Row], ranked: Sequence[Row]) -> Iterator[str]:
    """For each row to use, the best one that would overtake it if enough shapes were new."""
    times = {
        label(row): (row.sights.first_ms, row.sights.later_ms)
        for row in ranked
        if row.sights and row.sights.first_ms and row.sights.later_ms
    }
    for name in (label(row) for row in use if label(row) in times):
        first, later = times[name]
        if rival := next((each for each in times if times[each][0] * DEARER < first), None):
            saves, loses = first - times[rival][0], times[rival][1] - later
            share = loses / (loses + saves) if loses > 0 else 0
            when = f"over {share:.0%} of requests" if share >= 0.01 else "any requests"
            yield (
                f"A shape's first sight takes {name} {figure(first)} ms, and {rival} "
                f"{figure(times[rival][0])} ms: prefer that if {when} bring a new shape."
            )


def growth(use: Sequence[Row], ranked: Sequence[Row]) -> Iterator[str]:
    steady = next((row for row in ranked if not row.memory_grows), None)
    for row in (row for row in use if row.memory_grows):
        if steady and steady.memory_mb and row.memory_mb:
            yield (
                f"The memory of {label(row)} grows with new shapes, to {row.memory_mb.peak:.0f} MB "
                f"here. If that matters, {label(steady)} stays at {steady.memory_mb.peak:.0f} MB."
            )
