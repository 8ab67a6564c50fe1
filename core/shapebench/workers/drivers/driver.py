"""What the engine asks of a load."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from shapebench.arrays import Array
from shapebench.metrics import MetricName
from shapebench.workers.messages import WarmUp
from shapebench.workers.open_loop import Backlog
from shapebench.workers.protocol import Request
from shapebench.workers.timing import Calls


@dataclass(frozen=True)
class Served:
    """The calls of a turn in which requests queue. Its `Calls` are then the requests' latencies."""

    batches: list[list[int]]
    """The requests in each."""
    service_ns: list[int]
    lag_ns: list[int]
    """By how much each started later than it could have."""
    latency_ns: list[int]
    """Of each request."""
    backlog: Backlog


@dataclass(frozen=True)
class Turn:
    """What a row did in one turn."""

    calls: Calls
    peak_bytes: int
    served: Served | None = None


class Driver(ABC):
    """A frozen dataclass. Rows take their nth turns one after another, while the others wait."""

    @property
    @abstractmethod
    def metric(self) -> MetricName: ...

    @abstractmethod
    def turns(self, call_s: float) -> Sequence[Request[Turn]]:
        """Those of one launch, for a row whose warm call takes this long."""

    def following(self, turn: Request[Turn], earlier: Sequence[Served]) -> Request[Turn] | None:
        """One of those for a row that has served so much, in any launch. None: it takes no more."""
        return turn

    def has_ended(self, earlier: Sequence[Served]) -> bool:
        """Whether a row that has served so much needs no further launch."""
        return False

    def warm_up(self, most_seconds: float) -> WarmUp:
        return WarmUp(most_seconds)

    @property
    def openings(self) -> Collection[int]:
        """The places of those of its turns that are timed, but not compared."""
        return ()

    def settling_turns(self) -> Sequence[Request[Turn]]:
        """They come before the others. They are timed, but not compared."""
        return ()

    def trial_turns(self) -> Sequence[Request[Turn]]:
        """They follow the settling turns, are not kept, and may tell what later launches need."""
        return ()

    def after_trial(self, first_pass: Sequence[Array], trial: Sequence[Array]) -> Self:
        """Given one row's times in each settling turn and each trial turn."""
        return self

    def fitted(self, slowest_call_s: float, number: int) -> Self:
        """The load of this launch. The first one's warm-up says what can be afforded."""
        return self

    @property
    def replayed(self) -> Sequence[int] | None:
        """In a mix, the requests that stand for it."""
        return None

    @property
    def timed(self) -> Sequence[int]:
        """In a mix or a sequence, the request behind each compared call of this launch."""
        return ()

    @property
    def first_pass(self) -> Sequence[int]:
        """The request behind each call of the settling turns."""
        return ()

    @property
    def meets_all(self) -> bool:
        """Whether this launch's sessions see every request, as its memory must to count."""
        return True
