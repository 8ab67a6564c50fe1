"""What a bundle may hold, and how its requests may be padded."""

import math
from dataclasses import dataclass
from typing import get_args

from shapebench.config.inputs import Values, read_dims, read_values
from shapebench.config.keywords import Typed, at_least
from shapebench.config.syntax import Span
from shapebench.deploy.routing import Side
from shapebench.errors import Error, suggest
from shapebench.files import MB
from shapebench.limits import parse_bytes

MOST_CLONES = 64


@dataclass(frozen=True)
class BundleConfig:
    max_clones: int
    max_bytes: float

    @staticmethod
    def parse(max_clones: int, max_size: int | str | None) -> "BundleConfig":
        at_least(0, max_clones=max_clones)
        if max_clones > MOST_CLONES:
            raise Error(f"--max-clones {max_clones} is too many", f"Give {MOST_CLONES} or fewer.")
        most = math.inf if max_size is None else parse_bytes(max_size, "--max-size", MB)
        return BundleConfig(max_clones, most)

    @property
    def max_size_flag(self) -> str:
        return f"--max-size {self.max_bytes / MB:.4g}MB"


@dataclass(frozen=True)
class PadConfig:
    dimension: str
    edges: tuple[int, ...]
    """The lengths to pad up to. Empty: we choose them."""
    values: Values
    side: Side
    accept_drift: bool

    @staticmethod
    def parse(pad: str, value: Typed, side: str, accept_drift: bool) -> "PadConfig":
        (name, edges), *others = (
            read_dims(pad, "--pad") if "=" in pad else {pad.strip(): []}
        ).items()
        if others or isinstance(edges, Span):
            raise Error(f"cannot read --pad {pad}", "Write one dimension, as in seq or seq=32,64.")
        if side not in get_args(Side):
            raise Error(f"--pad-side {side} is no side", suggest(side, get_args(Side)))
        values = read_values(value, "--pad-value")
        return PadConfig(
            name, tuple(edges), values, "left" if side == "left" else "right", accept_drift
        )
