"""How benchmarks print: markdown tables, and each figure beside its target."""

import sys
from collections.abc import Iterable, Sequence

Figure = tuple[str, str, str, bool]
"""What it is, what was measured, the target, and whether that is met."""


def at_most(what: str, value: float, limit: float) -> Figure:
    return what, f"{value:.2f}", f"at most {limit}", value <= limit


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def conclude(figures: Sequence[Figure]) -> None:
    """Print the figures, and exit with 1 if any misses."""
    rows = [(*texts, "met" if met else "MISSED") for *texts, met in figures]
    table(("figure", "measured", "target", ""), rows)
    sys.exit(not all(met for *_, met in figures))
