"""Sizes, shapes and values, as people type them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from shapebench.arithmetic import symbols_in
from shapebench.errors import Error


@dataclass(frozen=True)
class Span:
    """Every size from `low` to `high`."""

    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.low}..{self.high}"


Size = int | str | Span
"""A string is a symbol, or arithmetic on symbols."""

NUMBER = r"[0-9]{1,18}(?:\s*\.\.\s*[0-9]{1,18})?"
BETWEEN_ENTRIES = re.compile(r"[\s,;]*")
END_OF_ENTRY = r"(?=$|[\s,;])(?!\s*[:=\[])"
PARENTHESES = r"\((?:[^()]|\([^()]*\))+\)"


def parse_dims(text: str, flag: str = "--dim") -> list[tuple[str, list[int] | Span]]:
    """`batch=1,seq=128`; a sweep, `batch=1,8`; or a range, `seq=8..128`."""
    entry = re.compile(rf"([^=]+?)\s*[=:]\s*({NUMBER}(?:\s*,\s*{NUMBER})*){END_OF_ENTRY}")
    example = "seq=1..512" if flag == "--range" else "batch=1,seq=128"
    remedy = f"Write {flag} {example}, with whole numbers of 0 or more."
    found: list[tuple[str, list[int] | Span]] = []
    for match in _entries(entry, text, flag, remedy):
        parts = [part.strip() for part in match[2].split(",")]
        if any(re.fullmatch("0[0-9]{2}", part) for part in parts[1:]):
            raise Error(f"{flag} {text} could be one size or several", "Leave out the commas.")
        sizes = [_number(part) for part in parts]
        spans = [size for size in sizes if isinstance(size, Span)]
        if spans and len(sizes) > 1:
            raise Error(f"{flag} {text} mixes a range with a list", "Give one or the other.")
        numbers = list(dict.fromkeys(size for size in sizes if isinstance(size, int)))
        found.append((_unquoted(match[1]), spans[0] if spans else numbers))
    return found


def parse_shapes(
    text: str, names: Iterable[str] = (), symbols: Iterable[str] = ()
) -> list[tuple[str | None, tuple[Size, ...]]]:
    """`x:1x3x8` and its many spellings. The name is None if the text is only a shape.

    Knowing the inputs' names lets them hold spaces and brackets, and knowing the symbols lets
    them stand without parentheses.
    """
    atom = "|".join([NUMBER, PARENTHESES, *_longest_first(symbols)])
    size = rf"(?:{atom})(?:\s*[-+]\s*(?:{atom}))*"
    sizes = rf"{size}(?:(?:\s*[xX×,]\s*|\s+){size})*"
    inside = rf"\s*(?:{sizes}\s*,?\s*)?"
    shape = rf"(?:\[(?P<a>{inside})\]|\((?P<b>{inside})\)|(?P<c>{sizes})|scalar)"

    def sizes_of(match: re.Match[str]) -> tuple[Size, ...]:
        listed = (match["a"] or match["b"] or match["c"] or "").strip()
        pieces = re.finditer(rf"({size})(?:\s*[xX×,]\s*|\s+|$)", listed)
        return tuple(parse_size(piece[1]) for piece in pieces)

    if alone := re.fullmatch(shape, text.strip()):
        return [(None, sizes_of(alone))]
    name = "|".join([*_longest_first(names), r"'[^']+'", r'"[^"]+"', r"[^\s,;=\[]+?"])
    entry = re.compile(rf"(?P<name>{name})\s*(?:[:=]\s*|(?=[\[(])){shape}{END_OF_ENTRY}")
    remedy = "Write --shape name:1x3x224x224, with whole numbers of 0 or more."
    return [(_unquoted(m["name"]), sizes_of(m)) for m in _entries(entry, text, "--shape", remedy)]


def parse_assignments(text: str, flag: str) -> list[tuple[str, str]]:
    """`sr=16000`, `scales=0.6,1,0.8`, or several with commas between."""
    pairs = [part.partition("=") for part in re.split(r"[,;]\s*(?=[^,;=\]]+=)", text)]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise Error(f"cannot read {flag} {text}", f"Write {flag} name=16000, or name=0.6,1,0.8.")
    return [(_unquoted(name), value.strip()) for name, _, value in pairs]


def parse_numbers(text: str) -> Any:
    """A number, a truth value, or nested lists of them. Raises ValueError."""

    def as_json(match: re.Match[str]) -> str:
        word = match[0].lower()
        if word in ("true", "false"):
            return word
        return json.dumps(int(word) if re.fullmatch("[-+]?[0-9]+", word) else float(word))

    spelled = re.sub(r"[^\s,\[\]]+", as_json, text.replace("(", "[").replace(")", "]"))
    spelled = re.sub(r"(?<=[\w\]])\s+(?=[-\w\[])", ",", spelled)
    values = json.loads(f"[{spelled}]")
    if not values:
        raise ValueError(text)
    return values[0] if len(values) == 1 else values


def _entries(entry: re.Pattern[str], text: str, flag: str, remedy: str) -> list[re.Match[str]]:
    matches: list[re.Match[str]] = []
    place = 0
    while (place := BETWEEN_ENTRIES.match(text, place).end()) < len(text) or not matches:  # type: ignore[union-attr]
        if not (match := entry.match(text, place)):
            raise Error(f"cannot read {flag} '{text}'", remedy)
        matches.append(match)
        place = match.end()
    return matches


def _longest_first(words: Iterable[str]) -> list[str]:
    return [re.escape(word) for word in sorted(filter(None, words), key=len, reverse=True)]


def _unquoted(name: str) -> str:
    name = name.strip()
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] and name[0] in "'\"" else name


def _number(text: str) -> int | Span:
    low, dots, high = (part.strip() for part in text.partition(".."))
    if not dots or int(low) == int(high):
        return int(low)
    if int(low) > int(high):
        raise Error(f"the range {text} is empty", f"Write {high}..{low}.")
    return Span(int(low), int(high))


def parse_size(text: str) -> Size:
    if re.fullmatch(PARENTHESES, text):
        text = text[1:-1].strip()
    if re.fullmatch(NUMBER, text):
        return _number(text)
    if re.match(r"[-+0-9]", text) and symbols_in(text) is None:
        raise Error(f"'{text}' is not a size", "Write a whole number, or arithmetic on symbols.")
    return text
