"""What fails a build: a change from an old row to a new one, or a limit."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from shapebench.errors import Error, suggest
from shapebench.files import MB
from shapebench.limits import parse_bytes
from shapebench.results.document import Aspect, Change, Comparison, Row, Status

FAIL_ON: tuple[Aspect, ...] = ("latency", "memory", "size", "outputs", "status", "inconclusive")
STATISTICS = ("median", "mean", "p95", "p99")
LEAST_MB = {"memory": 2.0, "size": 0.01}
"""Below these, a change is the allocator's or a name's."""
MILLISECONDS = {"": 1.0, "ms": 1.0, "s": 1e3, "us": 1e-3, "µs": 1e-3}
RANK: dict[Status, int] = {"ok": 3, "unverified": 2, "built": 1}


class GateOptions(TypedDict, total=False):
    """Each is the flag of the same name."""

    threshold: str | float
    """In percent."""
    fail_on: str | Sequence[str] | None
    max_latency: str | float | Sequence[str] | None
    max_memory: str | float | None


@dataclass(frozen=True)
class Gate:
    threshold: float = 0.05
    fail_on: frozenset[str] = frozenset(FAIL_ON[:-1])
    max_latency_ms: dict[str, float] = field(default_factory=dict)
    max_memory_mb: float | None = None

    @staticmethod
    def of(options: GateOptions) -> "Gate":
        aspects = _words(options.get("fail_on"))
        for aspect in aspects:
            if aspect not in FAIL_ON:
                raise Error(f"--fail-on does not know '{aspect}'", suggest(aspect, FAIL_ON))
        limits = {}
        for limit in _words(options.get("max_latency")):
            statistic, _, amount = (part.strip() for part in limit.rpartition("="))
            statistic = "median" if statistic in ("", "p50") else statistic
            if statistic not in STATISTICS:
                cause = f"--max-latency does not know '{statistic}'"
                raise Error(cause, f"Choose from: {', '.join(STATISTICS)}.")
            if statistic in limits:
                raise Error(f"--max-latency gives the {statistic} twice", "Write decimals as 2.5.")
            limits[statistic] = _amount(amount, MILLISECONDS, "--max-latency", "20ms or p99=50ms")
        memory = options.get("max_memory")
        return Gate(
            percent(options.get("threshold", 5), "--threshold"),
            frozenset(aspects or FAIL_ON[:-1]),
            limits,
            None if memory is None else parse_bytes(memory, "--max-memory", MB) / MB,
        )

    def change(
        self,
        subject: str,
        aspect: Aspect,
        old: float | str | None,
        new: float | str | None,
        text: str,
        worse: bool,
    ) -> Change:
        fails = worse and aspect in self.fail_on
        return Change(subject=subject, aspect=aspect, old=old, new=new, text=text, fails=fails)

    def changes(self, new: Row, old: Row, timing: Comparison | None) -> Iterator[Change]:
        if new.status != old.status:
            worse = RANK.get(new.status, 0) < RANK.get(old.status, 0)
            text = f"{old.status} → {new.status}" + (f": {new.problem}" if new.problem else "")
            aspect: Aspect = "outputs" if new.status == "mismatch" else "status"
            if "outputs" not in self.fail_on:
                aspect = "status"
            yield self.change(new.id, aspect, old.status, new.status, text, worse)
        if new.precision != old.precision:
            text = f"{old.precision} → {new.precision}"
            yield self.change(new.id, "precision", old.precision, new.precision, text, False)
        if timing:
            yield self._latency(new, old, timing)
        if new.memory_mb and old.memory_mb:
            yield self._megabytes(new.id, "memory", old.memory_mb.peak, new.memory_mb.peak)
        if new.artifact_mb is not None and old.artifact_mb is not None:
            yield self._megabytes(new.id, "size", old.artifact_mb, new.artifact_mb)

    def over_limits(self, row: Row) -> Iterator[str]:
        for statistic, limit in self.max_latency_ms.items():
            if row.latency_ms and (time := getattr(row.latency_ms, statistic)) > limit:
                yield f"{statistic} latency is {time:.3g} ms, over the limit of {limit:g} ms"
        most = self.max_memory_mb
        if most is not None and row.memory_mb and row.memory_mb.peak > most:
            yield f"memory is {row.memory_mb.peak:.0f} MB, over the limit of {most:g} MB"

    def _latency(self, new: Row, old: Row, timing: Comparison) -> Change:
        before, after = old.time_ms, new.time_ms
        text = f"{timing.ratio - 1:+.1%}"
        if timing.low and timing.high:
            text += f" ({timing.low - 1:+.1%} to {timing.high - 1:+.1%})"
        text += f", {timing.verdict}"
        # With no verdict, the gate still has its answer if the whole interval is within bounds.
        if timing.verdict == "inconclusive" and (timing.high or math.inf) > 1 + self.threshold:
            if timing.launches_needed:
                text += f"; about --launches {timing.launches_needed} would settle it"
            return self.change(new.id, "inconclusive", before, after, text, True)
        worse = timing.verdict == "slower" and timing.ratio > 1 + self.threshold
        return self.change(new.id, "latency", before, after, text, worse)

    def _megabytes(self, subject: str, aspect: Aspect, old: float, new: float) -> Change:
        worse = new > max(old * (1 + self.threshold), old + LEAST_MB[aspect])
        share = f" ({new / old - 1:+.1%})" if old else ""
        return self.change(subject, aspect, old, new, f"{old:.4g} → {new:.4g} MB{share}", worse)


def failure(change: Change) -> str:
    aspect = "latency" if change.aspect == "inconclusive" else change.aspect
    return f"{change.subject}: {aspect} {change.text}"


def percent(value: str | float, flag: str) -> float:
    """`5` and `5%` are both 0.05."""
    amount = _amount(str(value), {"": 1.0, "%": 1.0}, flag, "5%")
    if isinstance(value, str) and "%" not in value and 0 < amount < 1:
        remedy = f"Write {amount:g}% or {amount * 100:g}%."
        raise Error(f"{flag} {value} could be a share or a percentage", remedy)
    return amount / 100


def _amount(text: str, units: dict[str, float], flag: str, example: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*(\D*?)\s*", text.lower())
    if not found or found[2] not in units:
        raise Error(f"cannot read {flag} {text}", f"Write it as in {flag} {example}.")
    return float(found[1]) * units[found[2]]


def _words(typed: str | float | Sequence[str] | None) -> list[str]:
    texts = [str(typed)] if isinstance(typed, str | float | int) else typed or ()
    return [word.strip().lower() for text in texts for word in text.split(",") if word.strip()]
