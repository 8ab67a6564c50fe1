"""What makes a run's figures less trustworthy."""

import math
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence

from shapebench.analysis.footprint import DEARER
from shapebench.analysis.statistics import Estimate
from shapebench.analysis.summary import shapes_of
from shapebench.findings.finding import Caveat, Note
from shapebench.findings.timing import (
    MachineDrift,
    OneLaunch,
    OtherLoad,
    Sensitivity,
    SharedCores,
    StillWarmingUp,
    UnreplayedShapes,
)
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import Comparison, Row
from shapebench.results.wording import label

DRIFT = 1.3
MOST_UNREPLAYED = 0.1


def noise_warnings(
    groups: Sequence[GroupSamples], rows: Collection[Row], threads: int, cores: int
) -> Iterator[Caveat]:
    if threads > cores:
        yield SharedCores(threads, cores)
    load = statistics.fmean([busy for group in groups for busy in group.other_load] or [0])
    if load > max(0.2, 0.1 * cores):
        yield OtherLoad(load, cores)
    closed = [row for row in rows if row.launches and not row.queue]
    times = [[launch.time_ms for launch in row.launches] for row in closed]
    if (drift := statistics.median([max(t) / min(t) for t in times] or [1])) > DRIFT:
        yield MachineDrift(drift - 1)
    unsettled = {
        key
        for group in groups
        for key, row in group.rows.items()
        if sum(not launch.warm_up.stable for launch in row.launches) > len(row.launches) / 2
    }
    if names := [label(row) for row in rows if row.id in unsettled]:
        yield StillWarmingUp(tuple(dict.fromkeys(names)))


def unreplayed_shapes(groups: Sequence[GroupSamples], rows: Mapping[str, Row]) -> Iterator[Caveat]:
    """A cache of shapes that holds all of a replay's may not hold all of the traffic's."""

    def keeps_shapes(row: Row) -> bool:
        first, later = (row.sights.first_ms, row.sights.later_ms) if row.sights else (None, None)
        return bool(first and later and first > DEARER * later)

    for group in groups:
        if names := [label(rows[key]) for key in group.rows if keeps_shapes(rows[key])]:
            shares = group.workload.traffic.shares
            replayed = set(shapes_of(group, group.driver.replayed or ()))
            if (left := 1 - sum(shares.get(shape, 0) for shape in replayed)) > MOST_UNREPLAYED:
                yield UnreplayedShapes(left, tuple(dict.fromkeys(names)))


def sensitivity(comparisons: Sequence[Comparison], rows: Collection[Row] = ()) -> list[Note]:
    """The smallest slowdown that could have been detected, if anything was timed."""
    found = [c.detectable for c in comparisons if c.purpose in ("baseline", "gate")]
    if not found:  # With nothing to take turns with, a row has only its own spread.
        owns = [Estimate.of([math.log(n.time_ms) for n in r.launches]) for r in rows if r.launches]
        found = [own.minus(own).detectable() for own in owns]
    if not (known := [share for share in found if share is not None]):
        return [OneLaunch()] if found else []
    return [Sensitivity(min(known), max(known))]
