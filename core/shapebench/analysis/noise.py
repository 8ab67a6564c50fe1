"""What makes a run's figures less trustworthy."""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence

from shapebench.analysis.statistics import Estimate
from shapebench.findings.finding import Caveat, Note
from shapebench.findings.timing import (
    MachineDrift,
    OneLaunch,
    OtherLoad,
    Sensitivity,
    SharedCores,
    StillWarmingUp,
)
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import Comparison, Row

DRIFT = 1.3


def noise_warnings(
    groups: Sequence[GroupSamples], rows: Collection[Row], threads: int, cores: int
) -> Iterator[Caveat]:
    if threads > cores:
        yield SharedCores(threads, cores)
    load = statistics.fmean([busy for group in groups for busy in group.other_load] or [0])
    if load > max(0.2, 0.1 * cores):
        yield OtherLoad(load, cores)
    times = [[launch.time_ms for launch in row.launches] for row in rows if row.launches]
    if (drift := statistics.median([max(t) / min(t) for t in times] or [1])) > DRIFT:
        yield MachineDrift(drift - 1)
    unsettled = {
        key
        for group in groups
        for key, row in group.rows.items()
        if sum(not launch.warm_up.stable for launch in row.launches) > len(row.launches) / 2
    }
    if names := [f"{row.backend} {row.build}" for row in rows if row.id in unsettled]:
        yield StillWarmingUp(tuple(dict.fromkeys(names)))


def sensitivity(comparisons: Sequence[Comparison], rows: Collection[Row] = ()) -> list[Note]:
    """The smallest slowdown that could have been detected, if anything was timed."""
    found = [c.detectable for c in comparisons if c.purpose in ("baseline", "gate")]
    if not found:  # With nothing to take turns with, a row has only its own spread.
        owns = [Estimate.of([math.log(n.time_ms) for n in r.launches]) for r in rows if r.launches]
        found = [own.minus(own).detectable() for own in owns]
    if not (known := [share for share in found if share is not None]):
        return [OneLaunch()] if found else []
    return [Sensitivity(min(known), max(known))]
