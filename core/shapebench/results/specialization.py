"""What `specialize` found, in cells and sentences."""

from collections.abc import Iterator

from shapebench.results.document import Clone, Comparison, Specialization
from shapebench.results.wording import Listing, counted, speed

SHOWN_RANKS = (1, 2, 3, 4, 8, 16, 32, 64)


def specialization_listings(found: Specialization) -> Iterator[Listing]:
    ranks = [rank for rank in SHOWN_RANKS if rank <= len(found.coverage)]
    steps = [(rank, found.coverage[rank - 1]) for rank in ranks]
    yield Listing(
        "What the hottest shapes cover",
        ["top", "of requests", "of time", "the last of them"],
        [[str(rank), f"{c.requests:.0%}", f"{c.time:.0%}", c.shape] for rank, c in steps],
        {0, 1, 2},
    )
    if found.clones:
        refused = [f"{clone.shape}: {clone.refusal}." for clone in found.clones if clone.refusal]
        yield Listing(
            f"Clones on {found.backend}, each against the dynamic build on its own requests",
            ["shape", "requests", "speed", "saves", "disk\nMB", "memory\nMB", "taken"],
            [_cells(clone) for clone in found.clones],
            {1, 3, 4, 5},
            ["Disk and memory are what each adds to the fallback alone.", *refused],
        )


def outcome_text(found: Specialization, replay: Comparison, written: bool) -> list[str]:
    """The verdict on the bundle, then its details."""
    said = []
    if taken := sum(not clone.refusal for clone in found.clones):
        span = (
            f" ({1 - replay.high:.1%} to {1 - replay.low:.1%})"
            if replay.low and replay.high
            else ""
        )
        said.append(
            f"With {counted(taken, 'clone')}, the bundle saves {1 - replay.ratio:.1%}{span} of "
            f"the time; {found.predicted_gain:.1%} was predicted."
        )
        if replay.verdict != "faster":
            said.append("The replay does not show that gain to be real: --launches may settle it.")
    else:
        unbuilt = found.clones and not any(clone.comparison for clone in found.clones)
        why = "No clone could be used" if unbuilt else "No clone is worth it"
        said.append(f"{why}: the bundle holds {found.fallback} dynamic alone.")
    if found.estimated_gain is not None:
        said.append(f"The first clones put the gain of exact shapes at {found.estimated_gain:.1%}.")
    if found.padding_drift is not None:
        said.append(f"Padding moves the outputs by {found.padding_drift:.2g}.")
    if written:
        said.append(f"Wrote {found.path}, with its fallback on {found.fallback}.")
    return said


def _cells(clone: Clone) -> list[str]:
    def megabytes(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    return [
        clone.shape + (f" from {clone.padded_from}" if clone.padded_from else ""),
        f"{clone.requests:.0%}",
        speed(clone.comparison) if clone.comparison else "-",
        f"{clone.saves:.1%}",
        megabytes(clone.size_mb),
        megabytes(clone.memory_mb),
        "no" if clone.refusal else "yes",
    ]
