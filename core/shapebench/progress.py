"""The library prints nothing. It tells a callback what it is doing."""

from collections.abc import Callable
from typing import Self

Progress = Callable[[str], None]
"""Called with a few words at the start of each step, perhaps from another thread."""


class Advance(str):
    """A step that says how far it is. A callback that only wants the words need not know."""

    done: float
    """From 0 to 1."""
    left_s: float | None
    """At most."""

    def __new__(cls, step: str, done: float, left_s: float | None = None) -> Self:
        made = super().__new__(cls, step)
        made.done, made.left_s = done, left_s
        return made


def within(stage: str, step: str) -> str:
    """The step as part of a larger stage, with all that it carries."""
    made = str.__new__(type(step), f"{stage}: {step}")
    if isinstance(step, Advance):
        vars(made).update(vars(step))
    return made


def silent(_step: str) -> None:
    pass
