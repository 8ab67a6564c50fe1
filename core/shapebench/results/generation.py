"""What a table says of a generation."""

from collections.abc import Callable, Iterator

from shapebench.results.document import Generated, Generation, Row
from shapebench.results.wording import counted, figure, shortened

MOST_TEXTS, LONGEST_TEXT = 3, 140


def cell(show: Callable[[Generation], str]) -> Callable[[Row], str]:
    return lambda row: show(row.generation) if row.generation else "-"


def share(value: float | None) -> str:
    """Nothing short of all is rounded up to it."""
    return "-" if value is None else f"{min(value, 0.99) if value < 1 else value:.0%}"


def divergence(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0e}".replace("e-0", "e-") if 0 < value < 0.001 else f"{value:.2g}"


def about(found: Generated) -> Iterator[tuple[str, bool]]:
    """Each sentence, and whether it is minor."""
    yield f"Wiring: {'; '.join(found.wiring)}.", True
    if found.cache_sizes:
        sizes = ", then ".join(f"{size:,}" for size in found.cache_sizes)
        chunk = counted(found.chunk or 1, "token")
        yield f"The static cache holds {sizes} tokens, and takes a prompt {chunk} at a time.", True
    if found.bandwidth_gb_s:
        yield f"These threads read memory at {figure(found.bandwidth_gb_s)} GB/s.", True
    for number, text in enumerate(found.texts[:MOST_TEXTS]):
        yield f"It writes: {shortened(' '.join(text.split()), LONGEST_TEXT)}", number > 0
