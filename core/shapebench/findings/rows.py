"""Rows that are wrong or missing, and what could not be kept of them."""

from dataclasses import dataclass

from shapebench.errors import listing
from shapebench.findings.finding import Failure, Note


@dataclass(frozen=True)
class Mismatch(Failure):
    problem: str

    def seen(self) -> str:
        return f"mismatch: {self.problem}"


@dataclass(frozen=True)
class LeftToCpu(Failure):
    offload: str

    def seen(self) -> str:
        return f"cpu_fallback is false, and {self.offload}"


@dataclass(frozen=True)
class NoUsableRow(Failure):
    backend: str | None
    """None if the user named none."""
    workload: str | None
    """None if there is only one."""

    def seen(self) -> str:
        named = f"{self.backend} was asked for, and has no usable row"
        where = f" at {self.workload}" if self.workload else ""
        return (named if self.backend else "no row is usable") + where


@dataclass(frozen=True)
class ModelFailed(Failure):
    """In a suite."""

    problem: str

    def seen(self) -> str:
        return self.problem


class InternalFault(ModelFailed):
    def remedy(self) -> str:
        return "This is a fault in shapebench. Please report it."


@dataclass(frozen=True)
class CloneFailed(Failure):
    shape: str
    problem: str

    def seen(self) -> str:
        return f"the clone for {self.shape}: {self.problem}"


@dataclass(frozen=True)
class NotWritten(Failure):
    problem: str

    def seen(self) -> str:
        return self.problem


@dataclass(frozen=True)
class CheckRemark(Note):
    rows: tuple[str, ...]
    remark: str

    def seen(self) -> str:
        return f"{listing(self.rows, 3)}: {self.remark}"


@dataclass(frozen=True)
class NotVerified(Note):
    reason: str

    def seen(self) -> str:
        return f"Not verified: {self.reason}."
