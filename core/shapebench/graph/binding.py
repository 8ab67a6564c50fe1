"""What a graph is specialized to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class PaddedCache:
    """A decoder's cache of one size, padded on the left. The graph gives only its new entries."""

    tensors: Mapping[str, tuple[str, int]]
    """For each past, its present and the axis of its tokens."""
    slots: int
    tokens: int
    mask: str
    positions: str
    """With `mask`, an input that is added if the graph lacks it."""


@dataclass(frozen=True)
class Binding:
    """The shapes of a graph's inputs, and the inputs that become constants."""

    shapes: Mapping[str, tuple[int | str, ...]]
    """For each input that is fed. A string is a kept symbol, or arithmetic on kept symbols such
    as `past + seq`. Symbols are identifiers, and equal strings are equal sizes."""
    frozen: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    keep_defaults: bool = True
    """Whether an input with a default keeps it. Otherwise it loses the default if it is in
    `shapes`, and becomes that constant if it is not."""
    outputs: tuple[str, ...] | None = None
    """Only these stay, and only the inputs that they need."""
    cache: PaddedCache | None = None
