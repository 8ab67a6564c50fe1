"""`--tune`: trying the options that a backend suggests.

The trials only pick a winner. Its figures come from the run proper, where it is measured afresh
beside the default: the best of many noisy trials would flatter it.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from shapebench.measure.engine import measure
from shapebench.measure.ratios import Pairing, PendingComparison
from shapebench.measure.rows import Entry, Heat, Method
from shapebench.measure.statistics import LEAST_DIFFERENCE
from shapebench.measure.summary import summarize
from shapebench.progress import silent
from shapebench.results.document import Result
from shapebench.tasks.steps.lineup import Lineup
from shapebench.tasks.steps.verdicts import pairing_for
from shapebench.tasks.steps.workshop import Order
from shapebench.workers.client import WorkerError
from shapebench.workers.probe import Survey

Goal = Literal["latency", "memory"]
Options = Mapping[str, str]

AT_A_TIME = 4
TRIAL_LAUNCHES = 2
FINALISTS = 3
LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Trial:
    options: Options
    gain: float
    """The log of the default's time or memory over this one's."""


@dataclass(frozen=True)
class Tuned:
    default: Entry
    winner: Entry | None
    tried: int
    offered: int


@dataclass(frozen=True)
class Tuner:
    lineup: Lineup
    method: Method
    goal: Goal
    seconds: float
    """For each row that is tuned. No trial starts after them, but for the deciding one."""

    def tune(self, heat: Heat) -> list[Tuned]:
        """Add each backend's winner to the heat. Where there is a static build, that is tuned."""
        build = "static" if heat.workload.traffic.fixed else "dynamic"
        own = [e for e in heat.entries if e.runs and e.model == heat.entries[0].model]
        tuned = [self._tune(entry, heat) for entry in own if entry.build == build]
        known = {entry.id: entry for entry in heat.entries}
        heat.entries += [t.winner for t in tuned if t.winner and t.winner.id not in known]
        return tuned

    def _tune(self, default: Entry, heat: Heat) -> Tuned:
        deadline, workshop = time.monotonic() + self.seconds, self.lineup.workshop
        offered, tried, helpful = self._candidates(default), 0, list[Trial]()
        while tried < len(offered) and (not tried or time.monotonic() < deadline):
            batch = offered[tried : tried + AT_A_TIME]
            tried += len(batch)
            workshop.progress(f"Tuning {default.runtime.choice}: {tried} of {len(offered)}")
            helpful += self._try(default, heat, batch)
        helpful.sort(key=lambda trial: -trial.gain)
        if len(helpful) > 1:
            workshop.progress(f"Tuning {default.runtime.choice}: the best together")
            singles = [trial.options for trial in helpful[:FINALISTS]]
            finalists = [*singles, *_combined([trial.options for trial in helpful])]
            helpful = sorted(self._try(default, heat, finalists), key=lambda trial: -trial.gain)
        winners = self._entries(default, [trial.options for trial in helpful[:1]])
        return Tuned(default, next(iter(winners), None), tried, len(offered))

    def _candidates(self, default: Entry) -> list[Options]:
        """What the user typed stands, unless a candidate only adds to it."""
        typed = default.runtime.choice.options
        try:
            with self.lineup.workshop.pool.worker(default.runtime.choice) as worker:
                offered: list[Options] = worker.call("candidates")
        except WorkerError:
            return []
        return [
            c
            for c in offered
            if all(v.startswith(f"{typed[k]}+") for k, v in c.items() if k in typed)
        ]

    def _entries(self, default: Entry, changes: Sequence[Options]) -> list[Entry]:
        case, order = self.lineup.orders[default]
        choices = [default.runtime.choice.changed(options) for options in changes]
        runtimes = Survey(self.lineup.workshop.pool, choices).answers()
        entries = [self.lineup.entry(case, Order(each, order.blueprint)) for each in runtimes]
        self.lineup.build(entries)
        return entries

    def _try(self, default: Entry, heat: Heat, changes: Sequence[Options]) -> Iterator[Trial]:
        """Those that help, and whose outputs are right."""
        method = dataclasses.replace(self.method, launches=TRIAL_LAUNCHES)
        trial = Heat(heat.workload, self._entries(default, [{}, *changes]))
        measure(self.lineup.workshop.pool, [trial], method, silent)
        base, *rows = (summarize(entry, trial, method, "", 1) for entry in trial.entries)
        pairing = Pairing(heat.workload.replay is not None, method.concurrency > 1)
        for options, row in zip(changes, rows, strict=True):
            ratios = pairing.log_ratios(row, base)
            if not ratios or row.status == "mismatch" or row.precision != base.precision:
                continue
            assert row.memory_mb and base.memory_mb
            gain = -statistics.fmean(ratios)
            if self.goal == "memory" and gain > -LEAST_DIFFERENCE:
                gain = math.log(max(base.memory_mb.peak, 1) / max(row.memory_mb.peak, 1))
            if gain > LEAST_GAIN:
                yield Trial(options, gain)


def _combined(best_first: Sequence[Options]) -> list[Options]:
    """The best two together, and all together. Of two values for one option the better stays."""
    merged = [
        {key: value for options in reversed(best_first[:count]) for key, value in options.items()}
        for count in (2, len(best_first))
    ]
    return [m for place, m in enumerate(merged) if m not in best_first and m not in merged[:place]]


def tuning_claims(result: Result, tuned: Sequence[Tuned]) -> list[PendingComparison]:
    rows = {row.id: row for row in result.rows}
    pairings = {workload.id: pairing_for(result, workload) for workload in result.workloads}
    pairs = [(rows[each.winner.id], rows[each.default.id]) for each in tuned if each.winner]
    claims = (pairings[row.workload].claim(row, default, "tuning") for row, default in pairs)
    return list(filter(None, claims))


def add_tuning_advice(result: Result, tuned: Sequence[Tuned], goal: Goal) -> None:
    for each in tuned:
        count = f"{each.tried} of {each.offered}" if each.tried < each.offered else each.tried
        said = f"Tuned {each.default.runtime.choice} over {count} candidates: "
        said += _finding(result, each, goal)
        if each.tried < each.offered:
            said += " --tune-time allows more."
        advice = next(r for r in result.recommendations if r.workload == each.default.workload)
        advice.details.append(
            said if each.offered else f"{each.default.runtime.choice} has nothing to tune."
        )


def _finding(result: Result, tuned: Tuned, goal: Goal) -> str:
    rows = {row.id: row for row in result.rows}
    if tuned.winner is None:
        return "none beats its defaults."
    row, default = rows[tuned.winner.id], rows[tuned.default.id]
    found = next((c for c in result.comparisons if (c.row, c.purpose) == (row.id, "tuning")), None)
    flag = f"-b {row.backend_text}"
    if not (found and row.memory_mb and default.memory_mb) or row.status == "mismatch":
        return f"{flag} won the trials, but not its check. Keep the defaults."
    if goal == "memory" and found.verdict != "slower":
        speed = "its speed is not settled" if found.verdict == "inconclusive" else "it is no slower"
        memory = f"{row.memory_mb.peak:.0f} MB, not {default.memory_mb.peak:.0f}"
        return f"{flag} takes {memory}, and {speed}."
    if found.verdict == "faster":
        return f"{flag} has {1 / found.ratio:.2f} times the speed of its defaults."
    fresh = {"slower": "slower", "same": "no faster"}.get(found.verdict, "not shown to be faster")
    return f"{flag} won the trials, but measured afresh it is {fresh}. Keep the defaults."
