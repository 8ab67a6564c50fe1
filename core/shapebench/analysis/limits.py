"""`--max-latency` and `--max-memory`."""

import math
from collections.abc import Iterator, Sequence

from shapebench.analysis.evidence import NEVER_RAN, could_not_tell, settled_by
from shapebench.config.arrivals import FEWEST_REQUESTS
from shapebench.config.gate import GateConfig
from shapebench.files import MB
from shapebench.findings.arrivals import OverloadAtLimit
from shapebench.findings.finding import Finding
from shapebench.findings.gate import OverLatencyLimit, OverMemoryLimit, WithinLimits
from shapebench.results.document import Row
from shapebench.results.wording import figure

FEWEST_CALLS = {"p95": 20, "p99": 100}
"""With fewer, not even one call lies in the tail."""


def check_limits(rows: Sequence[Row], gate: GateConfig) -> list[Finding]:
    """Each limit must be checked on some row, and is in doubt on the others that are usable."""
    limits, found = _limits(gate), list[Finding]()
    rows = [row for row in rows if row.latency_ms or row.status == "built"]
    for name, limit in limits.items():
        obstacles = [_obstacle(row, name) for row in rows]
        for row, obstacle in zip(rows, obstacles, strict=True):
            if obstacle:
                found.append(could_not_tell(row.id, "limit", *obstacle, all(obstacles), gate))
            elif row.overloaded and name != "memory":
                found.append(OverloadAtLimit(subject=row.id))
            elif (value := _figure(row, name)) > limit:
                found.append(
                    OverMemoryLimit(value, limit, subject=row.id)
                    if name == "memory"
                    else OverLatencyLimit(name, value, limit, subject=row.id)
                )
            found += _near_limit(row, name, limit, gate)
    if limits and not rows:
        reason, remedy = "no row was measured", "Name a backend that runs it, on real hardware."
        return [could_not_tell(None, "limit", reason, remedy, True, gate)]
    return found or ([WithinLimits()] if limits else [])


def over_limits(rows: Sequence[Row], gate: GateConfig) -> Iterator[str]:
    """The ids of rows not to recommend. For that, even a handful of calls is reason enough."""
    limits = _limits(gate).items()
    return (row.id for row in rows if any(_figure(row, name) > most for name, most in limits))


def _near_limit(row: Row, name: str, limit: float, gate: GateConfig) -> Iterator[Finding]:
    span = row.queue.intervals_ms.get(name) if row.queue else None
    if span and span.low <= limit < span.high:
        reason = f"its {name} is between {figure(span.low)} and {figure(span.high)} ms"
        remedy = f"A longer run may settle it: raise {'--time' if row.stopped else '--launches'}."
        yield could_not_tell(row.id, "limit", reason, remedy, False, gate)


def _limits(gate: GateConfig) -> dict[str, float]:
    memory = {} if gate.max_memory_mb is None else {"memory": gate.max_memory_mb}
    return {**gate.max_latency_ms, **memory}


def _figure(row: Row, name: str) -> float:
    if name == "memory" and row.footprint:
        return (row.footprint.flash_bytes + row.footprint.ram_bytes) / MB
    if name == "memory":
        return row.memory_mb.peak if row.memory_mb else 0.0
    # Allowing for drift must not excuse what was measured.
    return float(getattr(row.latency_ms, name, 0.0)) / min(row.drift_factor, 1)


def _obstacle(row: Row, name: str) -> tuple[str, str] | None:
    """Why the row cannot be held to this limit, and the remedy."""
    if not (row.footprint or row.memory_mb if name == "memory" else row.latency_ms):
        return NEVER_RAN
    if row.overloaded:
        return None
    calls = sum(block.count for launch in row.launches for block in launch.blocks)
    if calls >= (fewest := (FEWEST_REQUESTS if row.queue else FEWEST_CALLS).get(name, 0)):
        return None
    launches = math.ceil(fewest * len(row.launches) / max(calls, 1))
    reason = f"a {name} needs {fewest} calls, and there were {calls}"
    return reason, settled_by(launches, [row])
