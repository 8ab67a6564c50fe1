"""The error that users see."""

import difflib
from collections.abc import Iterable

EXIT_INTERNAL = 3


class Error(Exception):
    """Bad usage or input. The message is the cause, then lines of detail and the remedy."""

    exit_code = 2

    def __init__(self, cause: str, *details: str) -> None:
        super().__init__("\n  ".join([cause, *filter(None, details)]))
        self.cause = cause

    def in_one_line(self) -> str:
        *earlier, last = (line.strip() for line in str(self).splitlines())
        return " ".join([*(line + "." * (line[-1:] not in ".:?") for line in earlier), last])


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a name that is not among the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"Choose from: {listing(by_lower_case.values())}." if by_lower_case else ""


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names with commas between them, cut short if there are many."""
    every = list(names)
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
