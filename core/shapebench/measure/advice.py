"""Which row to use, in words that claim no more than the comparisons show."""

import statistics
from collections.abc import Iterator, Sequence

from shapebench.measure.ratios import Pairing, PendingComparison
from shapebench.measure.statistics import LEAST_DIFFERENCE
from shapebench.results.document import Comparison, Purpose, Recommendation, Row, Workload
from shapebench.results.wording import quality_text

YOURS = "your model as it is"


class Ranking:
    """The rows of one workload, ranked. First ask for `claims`; decided, they go to `advise`."""

    def __init__(self, rows: Sequence[Row], pairing: Pairing) -> None:
        self._pairing = pairing
        self._timed = [row for row in rows if row.launches]
        right = [row for row in self._timed if row.status != "mismatch"]
        sound = [row for row in right if not row.lossy]
        self.baseline = next(iter(sound or right), None)
        self._lossy = [row for row in right if row.lossy]
        self._ranked = sorted(
            (row for row in sound if not (row.second_shape and row.second_shape.suspect)),
            key=self._log_ratio,
        )
        self._static = [row for row in self._ranked if row.build == "static"]
        self._open = [row for row in self._ranked if row.build != "static"]
        if not (self._static and any(row.build == "dynamic" for row in self._timed)):
            self._static = self._open = []
        self._decided: dict[tuple[str, str], Comparison] = {}

    def claims(self) -> list[PendingComparison]:
        found = (self._pairing.claim(*pair) for pair in self._pairs())
        return list({(c.row.id, c.baseline.id, c.purpose): c for c in found if c}.values())

    def advise(self, workload: Workload, comparisons: Sequence[Comparison]) -> Recommendation:
        self._decided = {(each.row, each.baseline): each for each in comparisons}
        use, text = self._choice()
        details = [*self._doubts(use), *self._by_build(use), *self._genericity(), *self._trades()]
        return Recommendation(
            model=workload.model,
            workload=workload.id,
            baseline=self.baseline.id if self.baseline else None,
            use=[row.id for row in use],
            best_static=next((row.id for row in self._ranked if row.build == "static"), None),
            best_dynamic=next((row.id for row in self._ranked if row.build == "dynamic"), None),
            text=text,
            details=details,
        )

    def _log_ratio(self, row: Row) -> float:
        return statistics.fmean(self._pairing.log_ratios(row, self.baseline or row) or [0])

    def _pairs(self) -> Iterator[tuple[Row, Row, Purpose]]:
        if self.baseline:
            yield from (
                (r, self.baseline, "baseline") for r in self._timed if r is not self.baseline
            )
        for field in (self._ranked, self._static, self._open):
            yield from ((row, field[0], "leaders") for row in field[1:])
        yield from ((dynamic, static, "genericity") for dynamic, static in self._twins())

    def _twins(self) -> list[tuple[Row, Row]]:
        right = [row for row in self._timed if row.status != "mismatch"]
        right = [row for row in right if row.variant is None]
        statics = {row.backend_text: row for row in right if row.build == "static"}
        dynamics = [row for row in right if row.build == "dynamic"]
        return [(row, statics[row.backend_text]) for row in dynamics if row.backend_text in statics]

    def _verdict(self, row: Row, other: Row) -> str:
        found = self._decided.get((row.id, other.id))
        return found.verdict if found else "inconclusive"

    def _leaders(self, field: Sequence[Row]) -> list[Row]:
        return [field[0], *(row for row in field[1:] if self._verdict(row, field[0]) != "slower")]

    def _choice(self) -> tuple[list[Row], str]:
        if not self._ranked or self.baseline is None:
            return [], "No row can be recommended."
        leaders, base = self._leaders(self._ranked), self.baseline
        if len(self._ranked) == 1:
            only = YOURS.capitalize() if leaders[0].build == "original" else leaders[0].name
            return leaders, f"{only} is the only row that can be recommended."
        if len({launch.number for launch in base.launches}) == 1:
            return leaders, f"One launch supports no verdict. In it, {leaders[0].name} was fastest."
        if base.build != "original":
            if len(leaders) == 1:
                return leaders, f"Use {leaders[0].name}: it is the fastest."
            return leaders, f"{_names(leaders)} cannot be told apart."
        winners = [row for row in self._ranked if self._verdict(row, base) == "faster"]
        if not winners:
            unsure = any(
                self._verdict(r, base) == "inconclusive" for r in self._ranked if r is not base
            )
            return [base], f"Nothing {'is shown to beat' if unsure else 'beats'} {YOURS}."
        leaders = [row for row in leaders if row is not base]
        if len(leaders) == 1 and leaders[0] in winners:
            speed = 1 / self._decided[leaders[0].id, base.id].ratio
            return leaders, f"Use {leaders[0].name}: {speed:.2f} times the speed of {YOURS}."
        proven = [row for row in leaders if row in winners] or winners[:1]
        if proven == leaders:
            beat = "both beat" if len(leaders) == 2 else "all beat"
        else:
            beat = f"{_names(proven)} beat{'s' * (len(proven) == 1)}"
        use = proven + [row for row in leaders if row not in proven]
        return use, f"{_names(use)} cannot be told apart; {beat} {YOURS}."

    def _doubts(self, use: Sequence[Row]) -> Iterator[str]:
        if unverified := [row for row in use if row.status == "unverified"]:
            yield f"Beware: the outputs of {_names(unverified)} are not verified."
        if not use or self.baseline is None:
            return
        pairs = [(row, self._ranked[0]) for row in self._ranked[1:]]
        pairs += [(row, self.baseline) for row in use]
        found = [self._decided.get((row.id, other.id)) for row, other in pairs]
        if needs := [c.launches_needed for c in found if c and c.verdict == "inconclusive"]:
            known = list(filter(None, needs))
            yield f"About --launches {max(known)} would settle it." if known else "Add --launches."

    def _by_build(self, use: Sequence[Row]) -> Iterator[str]:
        def best(field: Sequence[Row]) -> str:
            first, *tied = self._leaders(field)
            return first.name + (f" (or {_names(tied, 'or')})" if tied else "")

        if self._static and self._open:
            yield f"Best for this shape only: {best(self._static)}."
            yield f"Best for any shape: {best(self._open)}."
        elif any(row.build == "static" for row in use):
            yield "A static build serves this shape only."

    def _genericity(self) -> Iterator[str]:
        costs = []
        for dynamic, static in self._twins():
            if found := self._decided.get((dynamic.id, static.id)):
                words = {"same": "none", "inconclusive": "not settled"}
                cost = words.get(found.verdict, f"{found.ratio - 1:+.0%}")
                costs.append(f"{dynamic.backend_text} {cost}")
        if costs:
            yield f"Cost of genericity (dynamic over static time): {', '.join(costs)}."

    def _trades(self) -> Iterator[str]:
        """For each way of losing precision, its best row, if that beats every exact one."""
        if self.baseline is None or not self._ranked:
            return
        best = {r.variant or r.precision: r for r in sorted(self._lossy, key=self._log_ratio)[::-1]}
        for row in best.values():
            ahead = self._log_ratio(row) < self._log_ratio(self._ranked[0]) - LEAST_DIFFERENCE
            if ahead and self._verdict(row, self.baseline) == "faster":
                speed = 1 / self._decided[row.id, self.baseline.id].ratio
                base = YOURS if self.baseline.build == "original" else self.baseline.name
                name = row.name if row.variant else f"{row.name} ({row.precision})"
                loss = f"; {quality_text(row.quality)}" if row.quality else ""
                yield f"A trade: {name} has {speed:.2f} times the speed of {base}{loss}."


def sweep_note(recommendations: Sequence[Recommendation], rows: Sequence[Row]) -> str | None:
    """Where the winner changes. A row that stays among the leaders has not been displaced."""
    names = {row.id: row.name for row in rows}
    stages: list[tuple[str, list[str]]] = []
    for each in (each for each in recommendations if each.use):
        leaders = [names[row] for row in each.use]
        if stages and (still := [name for name in stages[-1][1] if name in leaders]):
            stages[-1] = stages[-1][0], still
        else:
            stages.append((each.workload, leaders))
    if len(recommendations) < 2 or not stages:
        return None
    if len(stages) == 1:
        return f"The winner does not change: nothing beats {stages[0][1][0]} at any of the shapes."
    steps = [f"{leaders[0]} from {workload}" for workload, leaders in stages]
    return f"The winner changes: {', then '.join(steps)}."


def _names(rows: Sequence[Row], last: str = "and") -> str:
    names = [row.name for row in rows]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {last} {names[-1]}"
