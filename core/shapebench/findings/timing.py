"""How far a run's times can be trusted."""

from dataclasses import dataclass

from shapebench.errors import listing
from shapebench.findings.finding import Caveat, Note


class RunInterrupted(Caveat):
    def seen(self) -> str:
        return "Interrupted: these figures are from the completed launches."


@dataclass(frozen=True)
class SharedCores(Caveat):
    threads: int
    cores: int

    def seen(self) -> str:
        cores = f"{self.cores} core{'s' * (self.cores > 1)}"
        return (
            f"{self.threads} threads share {cores}, which slows some runtimes far more than others."
        )

    def remedy(self) -> str:
        return f"Use --threads {self.cores}."


@dataclass(frozen=True)
class OtherLoad(Caveat):
    busy_cores: float
    cores: int

    def seen(self) -> str:
        busy = f"{self.busy_cores:.1f} of {self.cores} cores"
        return f"Other programs kept {busy} busy during the timing."

    def remedy(self) -> str:
        return "Stop them."


@dataclass(frozen=True)
class MachineDrift(Caveat):
    share: float

    def seen(self) -> str:
        return f"The machine's speed drifted by {self.share:.0%} between launches."

    def remedy(self) -> str:
        return "The ratios allow for that; for steadier milliseconds, use a quieter machine."


@dataclass(frozen=True)
class StillWarmingUp(Caveat):
    rows: tuple[str, ...]

    def seen(self) -> str:
        return f"{listing(self.rows)} was still getting faster when warm-up ended."

    def remedy(self) -> str:
        return "Allow more with --warm-up."


@dataclass(frozen=True)
class UnreplayedShapes(Caveat):
    share: float
    rows: tuple[str, ...]
    """Those whose first sights are dear."""

    def seen(self) -> str:
        return (
            f"{self.share:.0%} of the traffic has shapes that were not replayed. "
            f"{listing(self.rows)} may keep too few shapes to be as fast on all of it."
        )

    def remedy(self) -> str:
        return "Add --requests."


class OneLaunch(Note):
    def seen(self) -> str:
        return "One launch can detect no slowdown."


@dataclass(frozen=True)
class Sensitivity(Note):
    least: float
    most: float

    def seen(self) -> str:
        least, most = (f"{n:.0%}" if n <= 1 else "over 100%" for n in (self.least, self.most))
        size = least if least == most else f"{least} to {most}, depending on the row"
        return f"The smallest slowdown that could have been detected is {size}."


@dataclass(frozen=True)
class SweepWinners(Note):
    winners: dict[str, str]
    """Each row that leads, by the workload from which on it does."""

    def seen(self) -> str:
        if len(self.winners) == 1:
            (winner,) = self.winners.values()
            return f"The winner does not change: nothing beats {winner} anywhere in the sweep."
        steps = [f"{winner} from {workload}" for workload, winner in self.winners.items()]
        return f"The winner changes: {', then '.join(steps)}."


@dataclass(frozen=True)
class NoProfile(Note):
    row: str
    problem: str | None
    """None if its backend has no profiler."""

    def seen(self) -> str:
        return f"{self.row} has no profile: {self.problem or 'its backend has no profiler'}."
