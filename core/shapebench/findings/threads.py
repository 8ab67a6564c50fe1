"""The threads that rows ran on."""

from dataclasses import dataclass

from shapebench.errors import listing
from shapebench.findings.finding import Caveat, Note


@dataclass(frozen=True)
class OtherThreads(Caveat):
    rows: tuple[str, ...]
    used: int
    threads: int
    concurrency: int

    def seen(self) -> str:
        used = f"{self.used} thread{'s' * (self.used > 1)}"
        return f"{listing(self.rows)} ran on {used}, not {self.threads}."

    def remedy(self) -> str:
        if self.threads % self.concurrency:
            return f"Give --threads a multiple of --concurrency {self.concurrency}."
        return f"For equal threads, use --threads {self.used}." * (self.used < self.threads)


@dataclass(frozen=True)
class BestThreads(Note):
    """Of a sweep of threads or of concurrency, at one shape or mix."""

    workload: str
    figures: dict[str, str]
    """Of the recommended row of each combination."""
    best: str
    row: str
    tied: tuple[str, ...]
    """The combinations that are not shown to be slower."""

    def seen(self) -> str:
        where = f" at {self.workload}" if self.workload else ""
        tied = f", but cannot be told from {listing(self.tied)}" if self.tied else ""
        figures = ", ".join(f"{figure} at {name}" for name, figure in self.figures.items())
        return f"Fastest{where} is {self.best} with {self.row}{tied}: {figures}."
