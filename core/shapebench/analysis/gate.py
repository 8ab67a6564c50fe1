"""The changes from an old row to a new one, and which of them fail a build."""

from collections.abc import Iterator, Sequence

from shapebench.analysis.footprint import LEAST_MB
from shapebench.config.gate import GateConfig
from shapebench.findings.finding import Failure
from shapebench.findings.gate import Regression
from shapebench.results.document import Aspect, Change, Comparison, Row, Status, is_unsettled

LEAST_GROWTH_MB = {"memory": LEAST_MB, "size": 0.01}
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
    new: Row, old: Row, timing: Comparison | None, gate: GateConfig, comparable: bool = True
) -> Iterator[Change]:
    """Times that are not `comparable` were taken in different ways."""
    if new.status != old.status:
        worse = RANK.get(new.status, 0) < RANK.get(old.status, 0)
        text = f"{old.status} → {new.status}" + (f": {new.problem}" if new.problem else "")
        wrong = new.status == "mismatch" and "outputs" in gate.fail_on
        aspect: Aspect = "outputs" if wrong else "status"
        yield change(new.id, aspect, old.status, new.status, text, worse, gate)
    if new.precision != old.precision:
        text = f"{old.precision} → {new.precision}"
        yield change(new.id, "precision", old.precision, new.precision, text, False, gate)
    if new.overloaded and old.overloaded:
        yield _unsettled(new, old, "was not compared: both are overloaded", None, gate)
    elif (new.overloaded or old.overloaded) and new.launches and old.launches:
        text = f"is {'now' if new.overloaded else 'no longer'} overloaded"
        yield change(new.id, "latency", old.time_ms, new.time_ms, text, new.overloaded, gate)
    elif timing:
        yield _latency(new, old, timing, gate)
    elif not comparable:
        yield _unsettled(new, old, "was not compared", None, gate)
    elif new.launches and old.launches:
        text = "was not compared: the two rows never took turns"
        yield change(new.id, "latency", old.time_ms, new.time_ms, text, True, gate)
    if new.memory_mb and old.memory_mb:
        yield _megabytes(new.id, "memory", old.memory_mb.peak, new.memory_mb.peak, gate)
    if new.artifact_mb is not None and old.artifact_mb is not None:
        yield _megabytes(new.id, "size", old.artifact_mb, new.artifact_mb, gate)


def regressions(changes: Sequence[Change]) -> list[Failure]:
    failing = (each for each in changes if each.fails and not is_unsettled(each))
    return [Regression(c.aspect, c.old, c.new, c.text, subject=c.subject) for c in failing]


def _latency(new: Row, old: Row, timing: Comparison, gate: GateConfig) -> Change:
    text, most = f"{timing.ratio - 1:+.1%}", 1 + gate.threshold
    if timing.low and timing.high:
        text += f" ({timing.low - 1:+.1%} to {timing.high - 1:+.1%})"
    text += f", {timing.verdict}"
    worse = timing.verdict == "slower" and timing.ratio > most
    # Whatever the verdict, it passes only if the whole interval is within bounds.
    if worse or (timing.high and timing.high <= most):
        return change(new.id, "latency", old.time_ms, new.time_ms, text, worse, gate)
    if timing.verdict != "inconclusive":
        text += ", but may be over the threshold"
    return _unsettled(new, old, text, timing, gate)


def _unsettled(
    new: Row, old: Row, text: str, timing: Comparison | None, gate: GateConfig
) -> Change:
    made = change(new.id, "inconclusive", old.time_ms, new.time_ms, text, True, gate)
    required = "latency" in gate.typed and not (timing and timing.high)
    return made.model_copy(update={"fails": made.fails or required})


def _megabytes(subject: str, aspect: Aspect, old: float, new: float, gate: GateConfig) -> Change:
    worse = new > max(old * (1 + gate.threshold), old + LEAST_GROWTH_MB[aspect])
    share = f" ({new / old - 1:+.1%})" if old else ""
    return change(subject, aspect, old, new, f"{old:.4g} → {new:.4g} MB{share}", worse, gate)
