"""Which rows are in the running, and which pairs of them must be compared."""

import functools
import itertools
import statistics
from collections.abc import Collection, Iterator, Sequence

from shapebench.analysis.ratios import Pairing, PendingComparison
from shapebench.results.document import Purpose, Row


class Ranking:
    """The rows of one workload in order of speed, and the comparisons that advice will rest on."""

    def __init__(self, rows: Sequence[Row], barred: Collection[str] = ()) -> None:
        """`barred` are the ids of the rows that break one of the user's limits."""
        self._pairing = Pairing.among(rows)
        self.subject = next(row for row in rows if row.variant is None)
        self._timed = [row for row in rows if row.launches and not row.overloaded]
        right = [row for row in self._timed if row.status != "mismatch"]
        sound = [row for row in right if not row.lossy]
        self.baseline = min(sound or right, key=lambda row: row.build != "original", default=None)
        self.lossy = [row for row in right if row.lossy and row.id not in barred]
        running = [row for row in sound if not (row.second_shape and row.second_shape.suspect)]
        self.barred = [row for row in running if row.id in barred]
        # Each pair by its own launches, as a row that has lost may have fewer than the baseline.
        by_speed = functools.cmp_to_key(self._order)
        self.ranked = sorted((row for row in running if row.id not in barred), key=by_speed)
        self.static = [row for row in self.ranked if row.build == "static"]
        self.open = [row for row in self.ranked if row.build != "static"]
        if not (self.static and any(row.build == "dynamic" for row in self._timed)):
            self.static = self.open = []

    def pending(self) -> list[PendingComparison]:
        found = (self._pairing.compare(*pair) for pair in self._pairs())
        return list({(c.row.id, c.baseline.id, c.purpose): c for c in found if c}.values())

    def possible(self) -> list[PendingComparison]:
        """The leader is picked from the data, so any two rows might have been compared."""
        pairs = itertools.combinations(self.ranked, 2)
        return list(filter(None, (self._pairing.compare(*pair, "leaders") for pair in pairs)))

    def log_ratio(self, row: Row, other: Row | None = None) -> float:
        return statistics.fmean(self._pairing.log_ratios(row, other or self.baseline or row) or [0])

    def _order(self, row: Row, other: Row) -> int:
        ratio = self.log_ratio(row, other)
        return (ratio > 0) - (ratio < 0)

    def _pairs(self) -> Iterator[tuple[Row, Row, Purpose]]:
        if self.baseline:
            yield from (
                (r, self.baseline, "baseline") for r in self._timed if r is not self.baseline
            )
        for field in (self.ranked, self.static, self.open):
            yield from ((row, field[0], "leaders") for row in field[1:])
        yield from (
            (dynamic, static, "genericity") for dynamic, static in self.builds_of_one_backend()
        )

    def builds_of_one_backend(self) -> list[tuple[Row, Row]]:
        right = [row for row in self._timed if row.status != "mismatch"]
        right = [row for row in right if row.variant is None]
        statics = {row.backend_text: row for row in right if row.build == "static"}
        dynamics = [row for row in right if row.build == "dynamic"]
        return [(row, statics[row.backend_text]) for row in dynamics if row.backend_text in statics]
