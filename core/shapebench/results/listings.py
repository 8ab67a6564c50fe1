"""The tables that follow a workload's own, for whatever else a command has found."""

from collections.abc import Iterator, Sequence

from shapebench.results.document import Result, Row, Workload
from shapebench.results.precision import frontier
from shapebench.results.profile import profile_listings
from shapebench.results.specialization import specialization_listings
from shapebench.results.wording import Listing, agreement, channels_lost, checked, counted, label


def listings(result: Result, workload: Workload, verbose: bool) -> Iterator[Listing]:
    rows = [row for row in result.rows if row.workload == workload.id]
    if search := workload.precision_search:
        yield frontier(search, verbose)
    others = [row for row in rows if not (search and row.variant == "auto")]
    yield from () if workload.generation else _losses(others, workload)
    yield from profile_listings(rows, verbose)
    if result.specialization:
        yield from specialization_listings(result.specialization)


def _losses(rows: Sequence[Row], workload: Workload) -> Iterator[Listing]:
    def cosine(value: float | None) -> str:
        return "-" if value is None else f"{value:.4f}"

    if not (lossy := [(label(row), row.quality) for row in rows if row.quality]):
        return
    columns = {
        "": [name for name, _ in lossy],
        "cosine": [cosine(quality.cosine) for _, quality in lossy],
        "worst": [cosine(quality.worst_cosine) for _, quality in lossy],
        "channels lost": [channels_lost(quality) for _, quality in lossy],
        "same top class": [agreement(quality) for _, quality in lossy],
        "your check": [checked(quality) for _, quality in lossy],
    }
    columns = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    whose = "generated input" if workload.data == "generated" else "sample"
    yield Listing(
        f"What lossy rows lose against the original, on {counted(lossy[0][1].samples, whose)}",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        [place for place, title in enumerate(columns) if title not in ("", "your check")],
        list(dict.fromkeys(f"Unverified: {q.doubt}." for _, q in lossy if q.doubt)),
    )
