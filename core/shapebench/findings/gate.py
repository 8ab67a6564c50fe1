"""What a gate finds between old and new, or against a limit."""

from dataclasses import dataclass

from shapebench.findings.finding import Caveat, Failure, Note


@dataclass(frozen=True)
class Regression(Failure):
    aspect: str
    old: float | str | None
    new: float | str | None
    change: str

    def seen(self) -> str:
        return f"{'latency' if self.aspect == 'inconclusive' else self.aspect} {self.change}"


@dataclass(frozen=True)
class OverLatencyLimit(Failure):
    statistic: str
    ms: float
    limit_ms: float

    def seen(self) -> str:
        over = f"over the limit of {self.limit_ms:g} ms"
        return f"{self.statistic} latency is {self.ms:.3g} ms, {over}"


@dataclass(frozen=True)
class OverMemoryLimit(Failure):
    mb: float
    limit_mb: float

    def seen(self) -> str:
        return f"memory is {self.mb:.0f} MB, over the limit of {self.limit_mb:g} MB"


class NoRowInCommon(Failure):
    def seen(self) -> str:
        return "no row is in both results: run both with the same backends and shapes"


@dataclass(frozen=True)
class DriftAllowed(Note):
    share: float

    def seen(self) -> str:
        return f"Intervals allow for {self.share:.0%} of drift between runs."


@dataclass(frozen=True)
class HardwareChanged(Caveat):
    old: str
    new: str

    def seen(self) -> str:
        return f"The hardware differs: {self.old}, then {self.new}."

    def remedy(self) -> str:
        return "Times from different machines say little about the model; use `run --baseline`."


@dataclass(frozen=True)
class SettingChanged(Caveat):
    name: str
    old: int
    new: int

    def seen(self) -> str:
        return f"--{self.name} was {self.old}, and is now {self.new}."


@dataclass(frozen=True)
class VersionChanged(Caveat):
    name: str
    old: str
    new: str

    def seen(self) -> str:
        return f"{self.name} changed from {self.old} to {self.new}."


@dataclass(frozen=True)
class IncompleteRun(Caveat):
    which: str

    def seen(self) -> str:
        return f"The {self.which} run was interrupted, and has fewer launches."
