"""Trying one backend's best deployment under real arrivals, until a rate is seen to hold."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.limits import over_limits
from shapebench.analysis.summary import summarize
from shapebench.config.arrivals import FEWEST_REQUESTS, Arrivals
from shapebench.config.gate import GateConfig
from shapebench.config.timing import TimingConfig
from shapebench.experiment.context import RunContext
from shapebench.measure.engine import measure
from shapebench.measure.samples import MOST_ARRIVALS, GroupSamples, group_rows
from shapebench.results.document import Row
from shapebench.results.wording import figure
from shapebench.search.capacity.candidates import Candidate
from shapebench.search.capacity.simulation import FINE, Simulation

HEADROOM = 0.97
"""At the predicted rate itself, every other run would miss the limit."""
STEP = 1.07
"""A further try is at least this far from the earlier ones."""
MOST_FALL = 1.5
"""From one try to the next. A rate that is too high is the quicker to find out."""
TIED = 1.15
"""The search cannot tell closer rates apart."""
GRACE_S = 20
SIMPLER = 1.05
"""By how much a deployment must beat a simpler one."""
PILOT_S, PILOT_REQUESTS = 1.5, 20
SHORTEST_S, LONGEST_S = 4, 14
LAUNCHES, MOST_TRIES = 2, 5


@dataclass(frozen=True)
class Trial:
    simulation: Simulation
    """As this trial has corrected it."""
    samples: GroupSamples
    row: Row
    is_pilot: bool
    holds: bool
    predicted: float
    """The highest rate in the long run, by this trial's calls. 0 unless it kept the limits."""

    @property
    def has_fair_tail(self) -> bool:
        """One that ended early did so just after a burst, so its tail is too high."""
        if self.is_pilot or not self.row.queue or self.row.overloaded:
            return False
        return not self.samples.driver.has_ended(self.samples.rows[self.row.id].served)

    @property
    def rate(self) -> float:
        return self.row.queue.rate if self.row.queue else 0


def best_of(candidates: Sequence[Candidate], gate: GateConfig) -> list[tuple[float, Candidate]]:
    """Those that may hold the limits, each with its predicted rate. The one to try comes first."""

    def merit(rate: float, simulation: Simulation) -> float:
        extras = (simulation.max_batch > 1) + (simulation.batch_wait_ms > 0)
        return float(rate / SIMPLER**extras / simulation.max_batch**0.02)

    fitting = (each for each in candidates if each.memory_mb <= (gate.max_memory_mb or math.inf))
    rated = ((each.simulation.highest_rate(gate.max_latency_ms), each) for each in fitting)
    return sorted((p for p in rated if p[0]), key=lambda p: -merit(p[0], p[1].simulation))


def confirmed(trials: Sequence[Trial]) -> Trial | None:
    held = (each for each in trials if each.holds)
    return max(held, key=lambda each: each.rate, default=None)


@dataclass(frozen=True)
class Confirmer:
    gate: GateConfig
    timing: TimingConfig
    context: RunContext
    patience_s: float
    """The most that one trial may take."""
    end: float
    """Of the whole search."""

    @property
    def fewest(self) -> int:
        return max(FEWEST_REQUESTS[name] for name in self.gate.max_latency_ms)

    def trials(
        self, ranked: Sequence[tuple[float, Candidate]], deadline: float, to_beat: float
    ) -> Iterator[Trial]:
        """After the end, a backend with no rate yet tries again only if it may reach `to_beat`."""
        for predicted, candidate in ranked[:MOST_TRIES]:
            rate = _rounded(predicted * HEADROOM)
            needs_s, left_s = self.fewest / rate, self.end - time.monotonic()
            if needs_s > self.patience_s or (needs_s > max(0, left_s) + GRACE_S and rate < to_beat):
                return
            pilot = self._try(candidate, candidate.simulation, rate, None)
            yield pilot
            if pilot.row.status != "mismatch" and pilot.row.queue and self._fits(pilot.row):
                yield from self._after(pilot, candidate, deadline, to_beat)
                return

    def _after(
        self, last: Trial, candidate: Candidate, deadline: float, to_beat: float
    ) -> Iterator[Trial]:
        held, missed = 0.0, math.inf
        for number in range(MOST_TRIES):
            left_s = deadline - time.monotonic()
            seconds = min(max(left_s / 2, SHORTEST_S), LONGEST_S)
            # One slow spell of the machine must not rule a backend out.
            hope = max(self._predicted(last.simulation, seconds), last.rate / MOST_FALL)
            rate = _rounded(min(hope, missed / STEP))
            if rate <= held * STEP or self.fewest / rate > self.patience_s:
                return
            # Its share of the time is for a better rate. For a first one, it may use what is left.
            spare_s = left_s if held else self.end - time.monotonic()
            if number and max(seconds, self.fewest / rate) > spare_s and (held or rate < to_beat):
                return
            yield (last := self._try(candidate, last.simulation, rate, seconds, number == 0))
            if last.row.status == "mismatch" or not last.row.queue or not self._fits(last.row):
                return
            held, missed = (rate, missed) if last.holds else (held, rate)

    def _predicted(self, simulation: Simulation, seconds: float) -> float:
        """In the long run, and also on the few arrivals of a trial, which may come in bursts."""
        limits = self.gate.max_latency_ms
        rate = simulation.highest_rate(limits, FINE)
        count = max(self.fewest, min(round(rate * seconds), FINE))
        return min(rate, simulation.highest_rate(limits, count)) * HEADROOM

    def _try(
        self,
        candidate: Candidate,
        simulation: Simulation,
        rate: float,
        seconds: float | None,
        is_first: bool = False,
    ) -> Trial:
        """Without `seconds` it is a pilot, which only corrects the simulation."""
        spec, launches = candidate.row.spec, LAUNCHES if seconds else 1
        self.context.progress(f"Trying {spec.backend.spec} at {figure(rate)} requests a second")
        arrivals = Arrivals(
            rate,
            simulation.max_batch,
            simulation.batch_wait_ms,
            launch_s=min((seconds or PILOT_S) / launches, MOST_ARRIVALS / rate),
            fewest=self.fewest if seconds else PILOT_REQUESTS,
            ending_limits_ms=self.gate.max_latency_ms if seconds else {},
        )
        timing = replace(self.timing, launches=launches, arrivals=arrivals)
        (samples,) = measure(group_rows([candidate.row], timing), timing, self.context.pool)
        row = summarize(samples, spec.case.resources.threads)[spec.id]
        if row.queue:
            # A stall that ends the first trial may be the only one. A second is taken as usual.
            served = samples.rows[spec.id].served
            is_short = not seconds or (is_first and samples.driver.has_ended(served))
            simulation = simulation.corrected(served, is_short)
        is_sound = row.queue and row.status != "mismatch" and not row.overloaded
        holds = bool(seconds and is_sound and not any(over_limits([row], self.gate)))
        predicted = simulation.highest_rate(self.gate.max_latency_ms, FINE) if holds else 0
        # Its few arrivals may have been kind to it.
        holds = holds and predicted * STEP >= rate
        return Trial(simulation, samples, row, seconds is None, holds, predicted)

    def _fits(self, row: Row) -> bool:
        return not any(over_limits([row], replace(self.gate, max_latency_ms={})))


def tightest(row: Row, limits_ms: Mapping[str, float]) -> str:
    return max(limits_ms, key=lambda name: getattr(row.latency_ms, name) / limits_ms[name])


def _rounded(rate: float) -> float:
    """Down, to three digits, so that the command that repeats it is short."""
    unit = 10 ** (math.floor(math.log10(rate)) - 2) if rate else 1
    return float(f"{rate // unit * unit:.3g}")
