"""One workload's table, with all that is said about it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from shapebench.results.document import Row
from shapebench.results.wording import Listing


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Row], str]
    numeric: bool = True
    minor: bool = False
    """A short answer leaves it out."""


@dataclass(frozen=True)
class Section:
    """One workload."""

    title: list[str]
    """The model's label, then what it ran on."""
    about: list[str]
    columns: list[Column]
    rows: list[Row]
    """Those that were timed, in the order in which they are shown."""
    absent: list[Row]
    keys: list[str]
    """What the numbers in its cells stand for."""
    footnotes: list[str]
    advice: list[str] = field(default_factory=list)
    """The first is the recommendation."""
    chosen: Sequence[str] = ()
    listings: Sequence[Listing] = ()
    minor: Collection[str] = ()
    """The sentences of `about`, `footnotes` and `advice` that a short answer leaves out."""
    legend: str = ""

    def essential(self, sentences: Sequence[str]) -> list[str]:
        return [each for each in sentences if each not in self.minor]
