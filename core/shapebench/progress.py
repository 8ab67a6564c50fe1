"""The library prints nothing. It tells a callback what it is doing."""

from collections.abc import Callable

Progress = Callable[[str], None]
"""Called with a few words at the start of each step, perhaps from another thread."""


def silent(_step: str) -> None:
    pass
