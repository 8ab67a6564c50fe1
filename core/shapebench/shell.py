"""Commands for the user to paste."""

import shlex
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = frozenset("_-+=.:/\\")


def quote(word: str) -> str:
    """cmd.exe keeps single quotes as part of the word."""
    if sys.platform != "win32":
        return shlex.quote(word)
    if word and all(each.isalnum() or each in _PLAIN_ON_WINDOWS for each in word):
        return word
    trailing = len(word) - len(word.rstrip("\\"))  # They would escape the closing quote.
    return '"' + word.replace('"', '""') + "\\" * trailing + '"'


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))
