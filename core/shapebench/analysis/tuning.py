"""What became of each winner of `--tune`, once it was measured afresh."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.advice import recommend
from shapebench.analysis.analysis import Analysis
from shapebench.analysis.ratios import Pairing, PendingComparison
from shapebench.config.timing import Goal
from shapebench.experiment.rows import BuiltRow
from shapebench.results.document import Comparison, Recommendation, Row


@dataclass(frozen=True)
class Tuned:
    default: BuiltRow
    winner: BuiltRow | None
    goal: Goal
    tried: int
    offered: int


def recommend_tuned(
    rows: Mapping[str, Row], tuned: Sequence[Tuned], barred: Collection[str]
) -> Analysis:
    def pending(winner: Row, default: Row) -> PendingComparison | None:
        pairing = Pairing.among(row for row in rows.values() if row.workload == winner.workload)
        return pairing.compare(winner, default, "tuning")

    def with_tuning(advice: Recommendation) -> Recommendation:
        own = (each for each in tuned if each.default.spec.case.id == advice.workload)
        said = [_summary(each, rows, analysis.comparisons, barred) for each in own]
        return advice.model_copy(update={"details": [*advice.details, *said]})

    others = (pending(rows[t.winner.id], rows[t.default.id]) for t in tuned if t.winner)
    analysis = recommend(rows.values(), list(filter(None, others)), barred)
    return replace(analysis, recommendations=[*map(with_tuning, analysis.recommendations)])


def _summary(
    tuned: Tuned,
    rows: Mapping[str, Row],
    comparisons: Sequence[Comparison],
    barred: Collection[str],
) -> str:
    backend, cut_short = tuned.default.spec.backend.spec, tuned.tried < tuned.offered
    if not tuned.offered:
        return f"{backend} has nothing to tune."
    count = f"{tuned.tried} of {tuned.offered}" if cut_short else tuned.tried
    if tuned.winner and tuned.winner.id in barred:
        outcome = f"-b {rows[tuned.winner.id].backend_text} won, but is over your limits."
    else:
        outcome = _outcome(tuned, rows, comparisons)
    more = " --tune-time allows more." * cut_short
    return f"Tuned {backend} over {count} candidates: {outcome}{more}"


def _outcome(tuned: Tuned, rows: Mapping[str, Row], comparisons: Sequence[Comparison]) -> str:
    if tuned.winner is None:
        return "none beats its defaults."
    row, default = rows[tuned.winner.id], rows[tuned.default.id]
    found = next((c for c in comparisons if (c.row, c.purpose) == (row.id, "tuning")), None)
    flag = f"-b {row.backend_text}"
    if not (found and row.memory_mb and default.memory_mb) or row.status == "mismatch":
        return f"{flag} won the trials, but not its check. Keep the defaults."
    if tuned.goal == "memory" and found.verdict != "slower":
        speed = "its speed is not settled" if found.verdict == "inconclusive" else "it is no slower"
        memory = f"{row.memory_mb.peak:.0f} MB, not {default.memory_mb.peak:.0f}"
        return f"{flag} takes {memory}, and {speed}."
    if found.verdict == "faster":
        return f"{flag} has {1 / found.ratio:.2f} times the speed of its defaults."
    fresh = {"slower": "slower", "same": "no faster"}.get(found.verdict, "not shown to be faster")
    return f"{flag} won the trials, but measured afresh it is {fresh}. Keep the defaults."
