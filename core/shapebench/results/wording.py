"""Figures as people read them, the same in every format."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shapebench.backends.registry import format_spec
from shapebench.errors import listing
from shapebench.results.document import (
    Change,
    Comparison,
    Footprint,
    LostChannels,
    Offload,
    Quality,
    Row,
    is_unsettled,
)

MARKS = {"same": " =", "inconclusive": " ?"}


@dataclass(frozen=True)
class Listing:
    """A plain table, which each format lays out in its own way."""

    title: str
    headers: Sequence[str]
    lines: Sequence[Sequence[str]]
    numeric: Collection[int] = ()
    notes: Sequence[str] = ()


def aspect_of(change: Change) -> str:
    return "latency" if change.aspect == "inconclusive" else change.aspect


def changes_listing(changes: Sequence[Change]) -> Listing:
    def mark(change: Change) -> str:
        return ", ".join(["not settled"] * is_unsettled(change) + ["FAILS"] * change.fails)

    lines = [[c.subject, aspect_of(c), c.text, mark(c)] for c in changes]
    return Listing("The gate", ["row", "aspect", "change", "gate"], lines)


def runtime_label(row: Row) -> str:
    """Nobody should take a row for what the runtime gives by itself, if it is not."""
    return f"{row.backend}+{row.kernels_by}" if row.kernels_by else row.backend


def backend_label(row: Row) -> str:
    return format_spec(runtime_label(row), row.options)


def label(row: Row) -> str:
    """`Row.name`, as people read it."""
    return " ".join(filter(None, [backend_label(row), row.build, row.variant]))


def figure(value: float | None) -> str:
    """Three digits, and no exponent."""
    if not value:
        return "-" if value is None else "0"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def speed(comparison: Comparison) -> str:
    """The baseline's time over the row's, with the wider side of its interval."""
    text = f"{1 / comparison.ratio:{'.2f' if comparison.ratio < 20 else '.2g'}}x"
    if (
        comparison.low
        and (margin := 1 / comparison.low - 1 / comparison.ratio) < 1 / comparison.ratio
    ):
        text += " ±" + f"{max(margin, 0.01):.2f}".removeprefix("0")
    return text + MARKS.get(comparison.verdict, "  ")


def outputs(row: Row) -> str:
    if row.error is None or row.status == "unverified":
        return row.status
    error = f"{row.error:.0e}".replace("e-0", "e-") if 0 < row.error < 0.01 else f"{row.error:.2g}"
    return f"{row.status} {error}"


def offload_text(offload: Offload) -> str:
    if not offload.cpu_nodes:
        return (
            f"no node stays on the CPU; the provider has {counted(offload.partitions, 'partition')}"
        )
    operators = listing((f"{count} {name}" for name, count in offload.cpu_operators.items()), 5)
    why = "; ".join(reason.rstrip(".") for reason in offload.reasons)
    why = why and f". The provider says: {why}"
    beside = counted(offload.partitions, "partition")
    return f"the CPU keeps {counted(offload.cpu_nodes, 'node')} ({operators}), beside {beside}{why}"


def footprint_text(footprint: Footprint) -> str:
    flash, ram = (math.ceil(size / 1024) for size in (footprint.flash_bytes, footprint.ram_bytes))
    return f"{flash:,} KB of flash and {ram:,} KB of RAM"


def quality_text(quality: Quality) -> str:
    said = [] if quality.cosine is None else [f"cosine {quality.cosine:.4f}"]
    said += [f"{channels_text(lost)} lost" for lost in quality.lost_channels]
    if quality.agreement is not None:
        said.append(f"top class {agreement(quality)}" + " the same" * (not quality.doubt))
    if quality.check_passed is not None:
        said.append(f"your check {checked(quality)}")
    return ", ".join(said) or quality.doubt or "its loss is not known"


def channels_text(lost: LostChannels) -> str:
    """As in: channels 4..23 along axis 1 of 'y'."""
    groups = itertools.groupby(enumerate(lost.channels), lambda pair: pair[1] - pair[0])
    runs = ([channel for _, channel in group] for _, group in groups)
    spans = listing([f"{run[0]}..{run[-1]}" if run[1:] else str(run[0]) for run in runs], 4)
    return (
        f"channel{'s' * (len(lost.channels) > 1)} {spans} along axis {lost.axis} of '{lost.output}'"
    )


def channels_lost(quality: Quality) -> str:
    return ", ".join(f"{len(each.channels)} of {each.of}" for each in quality.lost_channels) or "-"


def agreement(quality: Quality) -> str:
    if quality.agreement is None:
        return "-"
    return "unverified" if quality.doubt else f"{quality.agreement:.1%}"


def checked(quality: Quality) -> str:
    verdict = {True: "passes", False: "fails", None: "-"}[quality.check_passed]
    return verdict + (f" ({quality.check_said})" if quality.check_said else "")


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def shortened(name: str, longest: int) -> str:
    half = longest // 2
    return name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}"
