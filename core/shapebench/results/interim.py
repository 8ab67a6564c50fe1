"""What a progress callback is told between launches, when no row is being timed."""

from typing import Self

from shapebench.progress import Advance
from shapebench.results.document import Result


class Interim(Advance):
    result: Result
    """From the launches so far. Before the first, no row has a time."""

    def __new__(cls, step: str, done: float, left_s: float | None, result: Result) -> Self:
        made = super().__new__(cls, step, done, left_s)
        made.result = result
        return made
