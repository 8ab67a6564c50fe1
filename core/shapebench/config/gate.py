"""What fails a build: the changes that count, and the limits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shapebench.config.keywords import GateKeywords, one_of, words
from shapebench.errors import Error
from shapebench.files import MB
from shapebench.findings.gate import BarePercentage
from shapebench.limits import parse_bytes

FAIL_ON = ("latency", "memory", "size", "outputs", "status", "inconclusive")
STATISTICS = ("median", "mean", "p95", "p99")
MILLISECONDS = {"": 1.0, "ms": 1.0, "s": 1e3, "us": 1e-3, "µs": 1e-3}


@dataclass(frozen=True)
class GateConfig:
    threshold: float = 0.05
    fail_on: frozenset[str] = frozenset(FAIL_ON[:-1])
    max_latency_ms: Mapping[str, float] = field(default_factory=dict)
    max_memory_mb: float | None = None
    typed: frozenset[str] = frozenset()
    """What the user gave as `fail_on`, and so wants evidence of. The default is not typed."""
    warnings: Sequence[BarePercentage] = ()

    @staticmethod
    def parse(options: GateKeywords) -> "GateConfig":
        aspects = [one_of(w.lower(), FAIL_ON, "--fail-on") for w in words(options.get("fail_on"))]
        limits = {}
        for limit in words(options.get("max_latency")):
            statistic, _, most = (part.strip() for part in limit.lower().rpartition("="))
            statistic = "median" if statistic in ("", "p50") else statistic
            if statistic not in STATISTICS:
                cause = f"--max-latency does not know '{statistic}'"
                raise Error(cause, f"Choose from: {', '.join(STATISTICS)}.")
            if statistic in limits:
                raise Error(f"--max-latency gives the {statistic} twice", "Write decimals as 2.5.")
            limits[statistic] = amount(most, MILLISECONDS, "--max-latency", "20ms or p99=50ms")
        memory, threshold = options.get("max_memory"), options.get("threshold", 5)
        return GateConfig(
            percent(threshold, "--threshold"),
            frozenset(aspects or FAIL_ON[:-1]),
            limits,
            None if memory is None else parse_bytes(memory, "--max-memory", MB) / MB,
            frozenset(aspects),
            bare_percentage(threshold, "threshold"),
        )

    @property
    def limit_flags(self) -> list[str]:
        latency = ",".join(f"{name}={ms:.10g}ms" for name, ms in self.max_latency_ms.items())
        flags = ["--max-latency", latency] * bool(latency)
        return flags + ["--max-memory", f"{self.max_memory_mb or 0:g}MB"] * bool(self.max_memory_mb)

    def covers(self, aspect: str) -> bool:
        """Whether a lack of evidence on it keeps the gate from passing."""
        return aspect in self.fail_on or (aspect == "latency" and "inconclusive" in self.fail_on)


def percent(value: str | float, flag: str) -> float:
    """`5` and `5%` are both 0.05."""
    size = amount(str(value), {"": 1.0, "%": 1.0}, flag, "5%")
    if isinstance(value, str) and "%" not in value and 0 < size < 1:
        remedy = f"Write {size:g}% or {size * 100:g}%."
        raise Error(f"{flag} {value} could be a share or a percentage", remedy)
    return size / 100


def bare_percentage(value: str | float, keyword: str) -> list[BarePercentage]:
    """As text it is refused. As a number it was always taken, so it still is."""
    bare = not isinstance(value, str) and 0 < value < 1
    return [BarePercentage(keyword, float(value))] if bare else []


def amount(text: str, units: Mapping[str, float], flag: str, example: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(\D*?)\s*", text.lower())
    if not found or found[2] not in units:
        raise Error(f"cannot read {flag} {text}", f"Write it as in {flag} {example}.")
    return float(found[1]) * units[found[2]]
