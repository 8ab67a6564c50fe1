"""The keywords that several commands share, each the flag of the same name, and reading them."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from shapebench.errors import Error, suggest

File = str | os.PathLike[str]
Texts = str | Sequence[str] | None
"""What follows a flag, once or several times."""
Typed = Texts | Mapping[str, Any]
"""Or the same as a mapping by name."""
Check = Callable[..., object]


class DecoderKeywords(TypedDict, total=False):
    """Those about inputs that `generate` takes too."""

    dim: Typed
    shape: Typed
    value: Typed
    inputs: File | Sequence[File] | None
    seed: int
    limit: Typed
    op_library: File | Sequence[File] | None


class InputKeywords(DecoderKeywords, total=False):
    freeze: Typed
    keep: Texts
    range: Typed
    workload: File | None


class GateKeywords(TypedDict, total=False):
    threshold: str | float
    """In percent."""
    fail_on: Texts
    max_latency: Texts | float
    max_memory: str | float | None


class QualityKeywords(TypedDict, total=False):
    min_cosine: float | None
    min_agreement: float | None
    check: str | Check | None


class UnknownKeyword(Error, TypeError):
    """Also the `TypeError` that Python itself would raise."""


def refuse_unknown(given: Iterable[str], function: Callable[..., object], known: type) -> None:
    """`given` are the keywords that fell to the function's `**options`, whose type is `known`."""
    for name in given:
        if name not in known.__annotations__:
            named = inspect.signature(function).parameters.values()
            names = [each.name for each in named if each.kind is not each.VAR_KEYWORD]
            cause = f"{function.__name__}() got an unexpected keyword argument '{name}'"
            raise UnknownKeyword(cause, suggest(name, [*names, *known.__annotations__]))


def texts(typed: Texts | float) -> list[str]:
    return [str(typed)] if isinstance(typed, str | float | int) else list(typed or ())


def words(typed: Texts | float) -> list[str]:
    """A flag may be repeated, or take a list with commas."""
    return [word.strip() for text in texts(typed) for word in text.split(",") if word.strip()]


def one_of(word: str, choices: Sequence[str], flag: str) -> str:
    if word not in choices:
        raise Error(f"{flag} does not know '{word}'", suggest(word, choices))
    return word


def at_least(least: float, **flags: float | None) -> None:
    for name, value in flags.items():
        if value is not None and not value >= least:
            flag = "--" + name.replace("_", "-")
            raise Error(f"{flag} {value:g} is too small", f"Give {least:g} or more.")
