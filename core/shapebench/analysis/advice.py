"""Which row to use, in words that claim no more than the comparisons show."""

from collections.abc import Collection, Iterator, Sequence

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.evidence import settled_by
from shapebench.analysis.footprint import first_sights, growth, leanest
from shapebench.analysis.noise import sensitivity
from shapebench.analysis.ranking import Ranking
from shapebench.analysis.ratios import PendingComparison, apply_holm
from shapebench.analysis.statistics import LEAST_DIFFERENCE
from shapebench.findings.timing import SweepWinners
from shapebench.results.document import Comparison, Recommendation, Row
from shapebench.results.wording import backend_label, label, quality_text, runtime_label

YOURS = "your model as it is"


def recommend(
    rows: Collection[Row], others: Sequence[PendingComparison] = (), barred: Collection[str] = ()
) -> Analysis:
    """Recommend a row for each workload, but none whose id is `barred` by the user's limits.

    `others` are decided together with these comparisons.
    """
    workloads = dict.fromkeys(row.workload for row in rows)
    rankings = [Ranking([r for r in rows if r.workload == name], barred) for name in workloads]
    stated = [*(each for ranking in rankings for each in ranking.pending()), *others]
    comparisons = apply_holm(stated, [each for ranking in rankings for each in ranking.possible()])
    advice = [_Advice(ranking, comparisons).recommendation() for ranking in rankings]
    findings = [*_sweep_winners(advice, rows), *sensitivity(comparisons, rows)]
    return Analysis(comparisons, advice, findings=findings)


class _Advice:
    def __init__(self, ranking: Ranking, comparisons: Sequence[Comparison]) -> None:
        self._ranking = ranking
        self._decided = {(each.row, each.baseline): each for each in comparisons}

    def recommendation(self) -> Recommendation:
        ranking, (use, text) = self._ranking, self._choice()
        if ranking.barred:
            text = f"Within your limits, {text[0].lower()}{text[1:]}"
        lean, builds = [*leanest(self._tied(use))], [*self._by_build(use), *self._genericity()]
        details = [
            *([f"Over your limits: {_names(ranking.barred)}."] if ranking.barred else []),
            *_whose_kernels(use),
            *self._doubts(use),
            *lean,
            *first_sights(use, ranking.ranked),
            *growth(use, ranking.ranked),
            *builds,
            *self._trades(),
        ]
        return Recommendation(
            model=ranking.subject.model,
            workload=ranking.subject.workload,
            baseline=ranking.baseline.id if ranking.baseline else None,
            use=[row.id for row in use],
            best_static=next((row.id for row in ranking.ranked if row.build == "static"), None),
            best_dynamic=next((row.id for row in ranking.ranked if row.build == "dynamic"), None),
            text=text,
            details=details,
            background=[*lean, *builds],
        )

    def _verdict(self, row: Row, other: Row) -> str:
        found = self._decided.get((row.id, other.id))
        return found.verdict if found else "inconclusive"

    def _leaders(self, field: Sequence[Row]) -> list[Row]:
        return [field[0], *(row for row in field[1:] if self._verdict(row, field[0]) != "slower")]

    def _tied(self, use: Sequence[Row]) -> Sequence[Row]:
        """The user's own model is named alone, though it may have equals."""
        if len(use) == 1 and use[0] is self._ranking.baseline:
            return [row for row in self._ranking.ranked if self._verdict(row, use[0]) != "slower"]
        return use

    def _choice(self) -> tuple[list[Row], str]:
        if not self._ranking.ranked or self._ranking.baseline is None:
            return [], "No row can be recommended."
        leaders, base = self._leaders(self._ranking.ranked), self._ranking.baseline
        if len(self._ranking.ranked) == 1:
            only = YOURS.capitalize() if leaders[0].build == "original" else label(leaders[0])
            kind = "lossless row" if self._ranking.lossy else "row that can be recommended"
            return leaders, f"{only} is the only {kind}."
        if len({launch.number for launch in base.launches}) == 1:
            return (
                leaders,
                f"One launch supports no verdict. In it, {label(leaders[0])} was fastest.",
            )
        if base.build != "original" or base in self._ranking.barred:
            if len(leaders) == 1:
                return leaders, f"Use {label(leaders[0])}: it is the fastest."
            return leaders, f"{_names(leaders)} cannot be told apart."
        winners = [row for row in self._ranking.ranked if self._verdict(row, base) == "faster"]
        if not winners:
            unsure = any(
                self._verdict(r, base) == "inconclusive"
                for r in self._ranking.ranked
                if r is not base
            )
            return [base], f"Nothing {'is shown to beat' if unsure else 'beats'} {YOURS}."
        leaders = [row for row in leaders if row is not base]
        if len(leaders) == 1 and leaders[0] in winners:
            speed = 1 / self._decided[leaders[0].id, base.id].ratio
            return leaders, f"Use {label(leaders[0])}: {speed:.2f} times the speed of {YOURS}."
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
        if not use or self._ranking.baseline is None:
            return
        pairs = [(row, self._ranking.ranked[0]) for row in self._ranking.ranked[1:]]
        pairs += [(row, self._ranking.baseline) for row in use]
        found = [self._decided.get((row.id, other.id)) for row, other in pairs]
        if not (needs := [c.launches_needed for c in found if c and c.verdict == "inconclusive"]):
            return
        stopped = {row.stopped for row in self._ranking.ranked}
        # If all stopped early, the run itself saw nothing left that is worth settling.
        if "time" in stopped or "early" not in stopped:
            yield settled_by(max(filter(None, needs), default=None), self._ranking.ranked)

    def _by_build(self, use: Sequence[Row]) -> Iterator[str]:
        def best(field: Sequence[Row]) -> str:
            first, *tied = self._leaders(field)
            return label(first) + (f" (or {_names(tied, 'or')})" if tied else "")

        if any(row.generation for row in use):  # A static cache takes any prompt that fits.
            return
        if self._ranking.static and self._ranking.open:
            yield f"Best for this shape only: {best(self._ranking.static)}."
            yield f"Best for any shape: {best(self._ranking.open)}."
        elif any(row.build == "static" for row in use):
            yield "A static build serves this shape only."

    def _genericity(self) -> Iterator[str]:
        costs = []
        for dynamic, static in self._ranking.builds_of_one_backend():
            if found := self._decided.get((dynamic.id, static.id)):
                words = {"same": "none", "inconclusive": "not settled"}
                cost = words.get(found.verdict, f"{found.ratio - 1:+.0%}")
                costs.append(f"{backend_label(dynamic)} {cost}")
        if costs:
            yield f"Cost of genericity (dynamic over static time): {', '.join(costs)}."

    def _trades(self) -> Iterator[str]:
        """For each way of losing precision, its best row, if that beats every exact one."""
        if self._ranking.baseline is None or not self._ranking.ranked:
            return
        best = {
            r.variant or r.precision: r
            for r in sorted(self._ranking.lossy, key=self._ranking.log_ratio)[::-1]
        }
        for row in best.values():
            ahead = (
                self._ranking.log_ratio(row)
                < self._ranking.log_ratio(self._ranking.ranked[0]) - LEAST_DIFFERENCE
            )
            if ahead and self._verdict(row, self._ranking.baseline) == "faster":
                speed = 1 / self._decided[row.id, self._ranking.baseline.id].ratio
                base = (
                    YOURS
                    if self._ranking.baseline.build == "original"
                    else label(self._ranking.baseline)
                )
                name = label(row) if row.variant else f"{label(row)} ({row.precision})"
                loss = f"; {quality_text(row.quality)}" if row.quality else ""
                yield f"A trade: {name} has {speed:.2f} times the speed of {base}{loss}."


def _whose_kernels(use: Sequence[Row]) -> list[str]:
    owners = {runtime_label(row): row.kernels_by for row in use if row.kernels_by}
    return [
        f"The kernels of {name} are {owner}'s: `shapebench build` writes them."
        for name, owner in owners.items()
    ]


def _sweep_winners(
    recommendations: Sequence[Recommendation], rows: Collection[Row]
) -> list[SweepWinners]:
    """Where the winner changes. A row that stays among the leaders has not been displaced."""
    names = {row.id: label(row) for row in rows}
    stages: list[tuple[str, list[str]]] = []
    for each in (each for each in recommendations if each.use):
        leaders = [names[row] for row in each.use]
        if stages and (still := [name for name in stages[-1][1] if name in leaders]):
            stages[-1] = stages[-1][0], still
        else:
            stages.append((each.workload, leaders))
    winners = {workload: leaders[0] for workload, leaders in stages}
    return [SweepWinners(winners)] if winners and len(recommendations) > 1 else []


def _names(rows: Sequence[Row], last: str = "and") -> str:
    names = [label(row) for row in rows]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {last} {names[-1]}"
