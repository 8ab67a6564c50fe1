"""What makes a run's figures less trustworthy, each with its remedy."""

import contextlib
import math
import os
import statistics
import time
from collections.abc import Sequence

import psutil

from shapebench.errors import listing
from shapebench.hosts.machine import allowed_cpus
from shapebench.measure.rows import Heat
from shapebench.measure.statistics import Estimate
from shapebench.results.document import Comparison, Row

SHORTEST_READING_S = 0.3
"""The system counts CPU time in ticks of 10 ms."""
DRIFT = 1.3


class LoadMeter:
    """The CPU time that others use on our cores, a hypervisor's other guests included."""

    def __init__(self, workers: Sequence[int]) -> None:
        self._ours = dict.fromkeys([os.getpid(), *workers], 0.0)
        self._start, self._others = time.monotonic(), self._others_s()

    def busy_cores(self) -> float:
        elapsed = max(time.monotonic() - self._start, SHORTEST_READING_S)
        return max(0.0, (self._others_s() - self._others) / elapsed)

    def _others_s(self) -> float:
        for pid in self._ours:
            with contextlib.suppress(psutil.Error):
                self._ours[pid] = sum(psutil.Process(pid).cpu_times()[:4])
        allowed = allowed_cpus()
        cpus = [t for number, t in enumerate(psutil.cpu_times(percpu=True)) if number in allowed]
        busy = sum(
            getattr(t, kind, 0) for t in cpus for kind in ("user", "nice", "system", "steal")
        )
        return busy - sum(self._ours.values())


def noise_warnings(
    heats: Sequence[Heat], rows: Sequence[Row], threads: int, cores: int
) -> list[str]:
    warnings = []
    if threads > cores:
        warnings.append(
            f"{threads} threads share {cores} core{'s' * (cores > 1)}, which slows some runtimes "
            f"far more than others. Use --threads {cores}."
        )
    load = statistics.fmean([busy for heat in heats for busy in heat.other_load] or [0])
    if load > max(0.2, 0.1 * cores):
        warnings.append(
            f"Other programs kept {load:.1f} of {cores} cores busy during the timing. "
            "Stop them, or add --launches."
        )
    times = [[launch.time_ms for launch in row.launches] for row in rows if row.launches]
    if (drift := statistics.median([max(t) / min(t) for t in times] or [1])) > DRIFT:
        warnings.append(
            f"The machine's speed drifted by {drift - 1:.0%} between launches. The ratios allow "
            "for that; for steadier milliseconds, use a quieter machine."
        )
    unsettled = [
        f"{entry.runtime.choice.name} {entry.build}"
        for heat in heats
        for entry in heat.entries
        if sum(not visit.warm_up["stable"] for visit in entry.visits) > len(entry.visits) / 2
    ]
    if unsettled:
        warnings.append(
            f"{listing(dict.fromkeys(unsettled))} was still getting faster when warm-up ended. "
            "Allow more with --warm-up."
        )
    return warnings


def sensitivity(comparisons: Sequence[Comparison], rows: Sequence[Row] = ()) -> list[str]:
    """A sentence on the smallest slowdown that could have been detected, if anything was timed."""
    found = [c.detectable for c in comparisons if c.purpose in ("baseline", "gate")]
    if not found:  # With nothing to take turns with, a row has only its own spread.
        owns = [Estimate.of([math.log(n.time_ms) for n in r.launches]) for r in rows if r.launches]
        found = [own.minus(own).detectable() for own in owns]
    if not (known := [share for share in found if share is not None]):
        return ["One launch can detect no slowdown: add --launches."] if found else []
    least, most = (f"{n:.0%}" if n <= 1 else "over 100%" for n in (min(known), max(known)))
    size = least if least == most else f"{least} to {most}, depending on the row"
    return [f"The smallest slowdown that could have been detected is {size}."]
