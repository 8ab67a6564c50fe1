"""What a gate finds between old and new, or against a limit."""

from dataclasses import dataclass

from shapebench.findings.finding import Caveat, Failure, Finding, Note


@dataclass(frozen=True)
class Regression(Failure):
    aspect: str
    old: float | str | None
    new: float | str | None
    change: str

    def seen(self) -> str:
        return f"{self.aspect} {self.change}"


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
        taken = f"{self.mb:.0f}" if self.mb >= 100 else f"{self.mb:.3g}"
        return f"memory is {taken} MB, over the limit of {self.limit_mb:g} MB"


class WithinLimits(Note):
    def seen(self) -> str:
        return "Every row is within the limits."


QUESTIONS = {
    "latency": "whether it is slower",
    "memory": "whether it takes more memory",
    "size": "whether it is larger",
    "outputs": "whether its outputs are right",
    "limit": "whether it is within the limit",
    "any": "anything",
}


@dataclass(frozen=True)
class CouldNotTell(Finding):
    """A check that has no evidence either way. Its two levels are one kind."""

    aspect: str
    reason: str
    settled_by: str = ""
    """Empty if the reason says it."""

    def seen(self) -> str:
        return f"could not tell {QUESTIONS[self.aspect]}: {self.reason.rstrip('.')}."

    def remedy(self) -> str:
        return self.settled_by

    @classmethod
    def kind(cls) -> str:
        return "could_not_tell"


class EvidenceLacking(CouldNotTell, Caveat):
    pass


class EvidenceRequired(CouldNotTell, Failure):
    pass


@dataclass(frozen=True)
class BarePercentage(Caveat):
    keyword: str
    value: float

    def seen(self) -> str:
        return f"{self.keyword}={self.value:g} is read as {self.value:g}%."

    def remedy(self) -> str:
        return f'Write "{self.value:g}%" or "{self.value * 100:g}%".'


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
