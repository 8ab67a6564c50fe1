"""Measuring until the questions are settled: when to look, and which rows need more launches.

Each look at a comparison is a chance of a false verdict, so the looks share its level between
them, as in a group sequential trial with alpha spending.
"""

import itertools
import math
from collections.abc import Iterator

from shapebench.findings.gate import CouldNotTell, OverLatencyLimit, WithinLimits
from shapebench.results.document import Comparison, Result, Row

FIRST_LOOK, GROWTH = 4, 1.25
FIRST_SHARE, DECAY = 0.1, 0.8
"""Of the level, for the first look; and for each later one, of the share of the one before."""
USUAL_LAUNCHES = 6
"""Up to here, a row also stays for what cannot change the recommendation."""
KNOWN_WITHIN = 0.1
OF_LIMITS = {each.kind() for each in (OverLatencyLimit, WithinLimits)}


def looks() -> Iterator[int]:
    """The counts of launches at which a run may stop early: 4, 5, 6, 8, 10, 12, 15, ..."""
    count = FIRST_LOOK
    while True:
        yield count
        count = max(count + 1, round(count * GROWTH))


def is_look(count: int) -> bool:
    return next(look for look in looks() if look >= count) == count


def alpha_share(count: int, row: Row, other: Row) -> float:
    """What a comparison of these rows, over so many launches, may spend of its level."""
    if row.stopped is None:
        return 1.0
    taken = len(list(itertools.takewhile(lambda look: look <= count, looks())))
    if row.stopped == other.stopped == "time":  # The last look, which gets all that is left.
        return 1 - sum(FIRST_SHARE * DECAY**look for look in range(taken))
    return FIRST_SHARE * DECAY ** max(0, taken - 1)


def rows_to_time(result: Result) -> set[str]:
    """The ids of those that the next launches need. None, once all is settled."""
    wanted: set[str] = set()
    undecided = {each.subject for each in result.changes if each.aspect == "inconclusive"}
    doubts = (each for each in result.findings if each.kind == CouldNotTell.kind())
    short_of_calls = {each.subject for each in doubts if each.data["aspect"] == "limit"}
    for workload in dict.fromkeys(row.workload for row in result.rows):
        rows = {row.id: row for row in result.rows if row.workload == workload and row.launches}
        found = [each for each in result.comparisons if each.row in rows]
        young = {key for key, row in rows.items() if len(row.launches) < USUAL_LAUNCHES}
        if not found:  # Its own time is the only question.
            wanted |= young
        short = {key for key in rows if key in short_of_calls}
        if not any(each.kind in OF_LIMITS for each in result.findings):
            short |= {
                key
                for each in result.recommendations
                for key in each.use[:1]
                if key in rows and _has_vague_tail(rows[key])
            }
        pairs = [c for c in found if c.purpose == "gate" and c.row in undecided | short]
        for advice in (each for each in result.recommendations if each.workload == workload):
            wrong = {key for key, row in rows.items() if row.status == "mismatch"}
            pairs = _open(found, young, wrong, {*advice.use})
            # Rows with different launches stay comparable through the baseline, which has all.
            wanted |= {advice.baseline} if (pairs or short) and advice.baseline else set()
        wanted |= short | {key for each in pairs for key in (each.row, each.baseline)}
    return wanted


def _has_vague_tail(row: Row) -> bool:
    if not (row.queue and row.latency_ms):
        return False
    tail = row.queue.intervals_ms.get("p99")
    return not tail or tail.high > row.latency_ms.p99 * (1 + KNOWN_WITHIN)


def _open(
    found: list[Comparison], young: set[str], wrong: set[str], chosen: set[str]
) -> list[Comparison]:
    """Those that could change the recommendation come first, and the others when there are none."""

    def slower(purpose: str) -> set[str]:
        return {each.row for each in found if (each.purpose, each.verdict) == (purpose, "slower")}

    def is_vague(each: Comparison) -> bool:
        return each.purpose == "baseline" and (each.high or math.inf) > each.ratio * (
            1 + KNOWN_WITHIN
        )

    lost = (slower("baseline") - chosen) | wrong
    behind = slower("leaders")
    unsettled = [c for c in found if c.verdict == "inconclusive" and not {c.row, c.baseline} & lost]
    deciding = [
        each
        for each in unsettled
        if each.row not in behind and (each.purpose == "baseline" or each.baseline not in behind)
    ]
    early = [each for each in (*unsettled, *filter(is_vague, found)) if each.row in young - wrong]
    return [*(deciding or unsettled), *early]
