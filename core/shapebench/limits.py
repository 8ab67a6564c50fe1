"""Bounds on input, far above real needs: a slip of the finger is refused, and not tried."""

import re
from dataclasses import dataclass

from shapebench.errors import Error

UNITS = {None: 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


@dataclass(frozen=True)
class Limits:
    """`--limit NAME=N` changes each."""

    tensor: int = 4 * 2**30
    """The bytes of one input or one computed tensor."""
    nodes: int = 1_000_000
    depth: int = 24
    """Of subgraphs within subgraphs."""
    sweep: int = 64
    """The shapes of one sweep."""
    requests: int = 100_000
    """In one replay."""

    def check(self, name: str, amount: int, what: str) -> None:
        """`what` says what comes to `amount`, as in "the sweep has 100 shapes"."""
        if amount > (most := getattr(self, name)):
            shown, needed = str(most), str(amount)
            if name == "tensor":
                unit = _unit_for(amount)
                shown, needed = show_bytes(most), f"{-(-amount // UNITS[unit])}{unit.upper()}B"
            remedy = f"If that is meant, add --limit {name}={needed}."
            raise Error(f"{what}, over the limit of {shown}", remedy)


def show_bytes(size: int) -> str:
    unit = _unit_for(size)
    amount = (
        f"{size // UNITS[unit]:,}" if size >= 100 * UNITS[unit] else f"{size / UNITS[unit]:.3g}"
    )
    return f"{amount} {unit.upper()}B"


def _unit_for(size: int) -> str:
    return next((unit for unit in "gm" if size >= UNITS[unit]), "k")


def parse_bytes(typed: float | str, flag: str, bare: int = 1) -> int:
    """KB, MB and GB are powers of 1,024. A number without a unit counts `bare` bytes each."""
    text = str(typed).strip().lower()
    if not (found := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?)\s*(?:([kmgt])i?)?b?", text)):
        raise Error(f"cannot read {flag} {typed}", "Write a size such as 256KB, 1.5MB or 4096.")
    return int(float(found[1]) * (UNITS[found[2]] if text[-1].isalpha() else bare))
