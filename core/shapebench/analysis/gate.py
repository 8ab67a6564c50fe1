"""What fails a build: a change from an old row to a new one, or a limit."""

import math
from collections.abc import Iterator, Sequence

from shapebench.config.gate import GateConfig
from shapebench.findings.finding import Failure
from shapebench.findings.gate import OverLatencyLimit, OverMemoryLimit, Regression
from shapebench.results.document import Aspect, Change, Comparison, Row, Status

LEAST_MB = {"memory": 2.0, "size": 0.01}
"""Below these, a change is the allocator's or a name's."""
RANK: dict[Status, int] = {"ok": 3, "unverified": 2, "built": 1}


def change(
    subject: str,
    aspect: Aspect,
    old: float | str | None,
    new: float | str | None,
    text: str,
    worse: bool,
    gate: GateConfig,
) -> Change:
    fails = worse and aspect in gate.fail_on
    return Change(subject=subject, aspect=aspect, old=old, new=new, text=text, fails=fails)


def row_changes(
    new: Row, old: Row, timing: Comparison | None, gate: GateConfig
) -> Iterator[Change]:
    if new.status != old.status:
        worse = RANK.get(new.status, 0) < RANK.get(old.status, 0)
        text = f"{old.status} → {new.status}" + (f": {new.problem}" if new.problem else "")
        wrong = new.status == "mismatch" and "outputs" in gate.fail_on
        aspect: Aspect = "outputs" if wrong else "status"
        yield change(new.id, aspect, old.status, new.status, text, worse, gate)
    if new.precision != old.precision:
        text = f"{old.precision} → {new.precision}"
        yield change(new.id, "precision", old.precision, new.precision, text, False, gate)
    if timing:
        yield _latency(new, old, timing, gate)
    elif new.launches and old.launches:
        text = "was not compared: the two rows never took turns"
        yield change(new.id, "latency", old.time_ms, new.time_ms, text, True, gate)
    if new.memory_mb and old.memory_mb:
        yield _megabytes(new.id, "memory", old.memory_mb.peak, new.memory_mb.peak, gate)
    if new.artifact_mb is not None and old.artifact_mb is not None:
        yield _megabytes(new.id, "size", old.artifact_mb, new.artifact_mb, gate)


def regressions(changes: Sequence[Change]) -> list[Failure]:
    failing = (each for each in changes if each.fails)
    return [Regression(c.aspect, c.old, c.new, c.text, subject=c.subject) for c in failing]


def over_limits(row: Row, gate: GateConfig) -> Iterator[Failure]:
    for statistic, limit in gate.max_latency_ms.items():
        if row.latency_ms and (time := getattr(row.latency_ms, statistic)) > limit:
            yield OverLatencyLimit(statistic, time, limit, subject=row.id)
    most = gate.max_memory_mb
    if most is not None and row.memory_mb and row.memory_mb.peak > most:
        yield OverMemoryLimit(row.memory_mb.peak, most, subject=row.id)


def _latency(new: Row, old: Row, timing: Comparison, gate: GateConfig) -> Change:
    before, after = old.time_ms, new.time_ms
    text = f"{timing.ratio - 1:+.1%}"
    if timing.low and timing.high:
        text += f" ({timing.low - 1:+.1%} to {timing.high - 1:+.1%})"
    text += f", {timing.verdict}"
    # With no verdict, the gate still has its answer if the whole interval is within bounds.
    if timing.verdict == "inconclusive" and (timing.high or math.inf) > 1 + gate.threshold:
        if timing.launches_needed:
            text += f"; about --launches {timing.launches_needed} would settle it"
        return change(new.id, "inconclusive", before, after, text, True, gate)
    worse = timing.verdict == "slower" and timing.ratio > 1 + gate.threshold
    return change(new.id, "latency", before, after, text, worse, gate)


def _megabytes(subject: str, aspect: Aspect, old: float, new: float, gate: GateConfig) -> Change:
    worse = new > max(old * (1 + gate.threshold), old + LEAST_MB[aspect])
    share = f" ({new / old - 1:+.1%})" if old else ""
    return change(subject, aspect, old, new, f"{old:.4g} → {new:.4g} MB{share}", worse, gate)
