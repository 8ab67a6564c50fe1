"""About rows under real arrivals, and the search for their highest rate."""

from dataclasses import dataclass

from shapebench.errors import listing
from shapebench.findings.finding import Caveat, Failure, Note


@dataclass(frozen=True)
class Overload(Caveat):
    rows: tuple[str, ...]
    rate: float
    most: float
    """The requests a second that the best of them finished."""

    def seen(self) -> str:
        most = _roughly(self.most)
        growing = f"the queue keeps growing for {listing(self.rows)}"
        return f"Overload at {self.rate:g} requests a second: {growing}. The most served is {most}."

    def remedy(self) -> str:
        return "`shapebench capacity` finds a rate that holds."


class OverloadAtLimit(Failure):
    def seen(self) -> str:
        return "it is overloaded, so its latency grows past any --max-latency"


@dataclass(frozen=True)
class GeneratorBehind(Caveat):
    rows: tuple[str, ...]
    lag_ms: float

    def seen(self) -> str:
        return (
            f"The load generator fell behind for {listing(self.rows)}: it started calls "
            f"{self.lag_ms:.2g} ms late on average, which their latency includes."
        )

    def remedy(self) -> str:
        return "Stop other programs. Calls of microseconds cannot be paced more exactly."


@dataclass(frozen=True)
class FewInTail(Caveat):
    rows: tuple[str, ...]
    statistic: str
    requests: int
    needed: int

    def seen(self) -> str:
        return (
            f"Too few samples for the {self.statistic} of {listing(self.rows, 3)}: it needs "
            f"{self.needed} requests, and there were {self.requests}."
        )

    def remedy(self) -> str:
        return f"With a --max-latency on the {self.statistic}, it runs until there are enough."


class StaticLeftOut(Note):
    def seen(self) -> str:
        return "Static builds cannot take joined batches, so they are left out."


@dataclass(frozen=True)
class NotPadded(Note):
    reason: str

    def seen(self) -> str:
        return f"Only requests of one shape are joined: {self.reason}."


@dataclass(frozen=True)
class NotBatched(Note):
    reason: str
    way_out: str

    def seen(self) -> str:
        return f"Batches were not tried, as requests cannot be joined: {self.reason}."

    def remedy(self) -> str:
        return self.way_out


@dataclass(frozen=True)
class LimitOutOfReach(Failure):
    statistic: str
    limit_ms: float
    best_ms: float
    row: str

    def seen(self) -> str:
        return (
            f"No rate holds {self.statistic} = {self.limit_ms:g} ms: with no queue at all, the "
            f"best is {self.best_ms:,.{1 if self.best_ms > 10 else 3}f} ms, on {self.row}."
        )

    def remedy(self) -> str:
        return "Raise the limit, or try --precision auto in `shapebench run`."


@dataclass(frozen=True)
class MemoryOutOfReach(Failure):
    limit_mb: float
    best_mb: float
    row: str

    def seen(self) -> str:
        least = f"the least is {self.best_mb:.0f} MB, on {self.row}"
        return f"Nothing fits --max-memory {self.limit_mb:g} MB: {least}."


@dataclass(frozen=True)
class NoCapacity(Note):
    row: str
    reason: str

    def seen(self) -> str:
        return f"{self.row} has no confirmed rate: {self.reason}."


@dataclass(frozen=True)
class RateMayBeHigher(Note):
    row: str
    predicted: float

    def seen(self) -> str:
        about = f"about {_roughly(self.predicted)} requests a second"
        return f"{self.row} may serve more: its calls suggest {about}, which is not confirmed."

    def remedy(self) -> str:
        return "Raise --time, on a quiet machine."


class NothingConfirmed(Failure):
    def seen(self) -> str:
        return "No rate was confirmed on any backend."


def _roughly(rate: float) -> str:
    return f"{rate:,.0f}" if rate > 20 else f"{rate:.2g}"
