"""What the engine asks of a load."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from shapebench.metrics import MetricName
from shapebench.workers.protocol import Request
from shapebench.workers.timing import Calls


@dataclass(frozen=True)
class Turn:
    """What a row did in one turn."""

    calls: Calls
    peak_bytes: int


class Driver(ABC):
    """A frozen dataclass. Rows take their nth turns one after another, while the others wait."""

    @property
    @abstractmethod
    def metric(self) -> MetricName: ...

    @abstractmethod
    def turns(self, call_s: float) -> Sequence[Request[Turn]]:
        """Those of one launch, for a row whose warm call takes this long."""

    def settling_turns(self) -> Sequence[Request[Turn]]:
        """They come before the others. They are timed, but not compared."""
        return ()

    def fitted(self, slowest_call_s: float) -> Self:
        """The load that all launches apply. The first one's warm-up says what can be afforded."""
        return self

    @property
    def replayed(self) -> Sequence[int] | None:
        """In a mix, the request behind each compared call of a launch."""
        return None

    @property
    def first_pass(self) -> Sequence[int]:
        """The request behind each call of the settling turns."""
        return ()
