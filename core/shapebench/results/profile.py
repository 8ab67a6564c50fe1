"""Profiles side by side."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from shapebench.results.document import Kernel, Row
from shapebench.results.wording import Listing, backend_label, figure, label, shortened

MOST_OPERATORS, MOST_NODES, MOST_DIFFERENCES = 10, 8, 7
LAYOUT = "(layout)"
SHORTEST_NAME, LONGEST_NAME = 13, 44
WIDTH, COLUMN = 80, 10
"""Names get what the columns leave."""


def profile_listings(rows: Sequence[Row], verbose: bool) -> Iterator[Listing]:
    if not (rows := [row for row in rows if row.profile]):
        return
    rows.sort(key=lambda row: row.backend_text)
    yield _totals(rows)
    yield _side_by_side("By operator, in ms", rows, operator_of, verbose, MOST_OPERATORS)
    own = {row.backend_text: row for row in rows if row.build == "static" and not row.variant}
    yield _side_by_side(
        "The dearest nodes, each with what was fused into it, in ms",
        rows if verbose or not own else list(own.values()),
        lambda kernel: kernel.nodes[0] if kernel.nodes else kernel.name,
        verbose,
        MOST_NODES,
    )
    for text, static in own.items():
        twins = (r for r in rows if r.backend_text == text and r is not static and not r.variant)
        yield from (_differences(static, other) for other in twins)


def operator_of(kernel: Kernel) -> str:
    return LAYOUT if kernel.layout else kernel.operator


def times(row: Row, key: Callable[[Kernel], str]) -> dict[str, float]:
    """The dearest first."""
    totals: dict[str, float] = {}
    for kernel in _kernels(row):
        totals[key(kernel)] = totals.get(key(kernel), 0) + kernel.ms
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _kernels(row: Row) -> Sequence[Kernel]:
    return row.profile.kernels if row.profile else ()


def _totals(rows: Sequence[Row]) -> Listing:
    def cells(row: Row) -> list[str]:
        assert row.profile is not None
        total, flops = sum(kernel.ms for kernel in _kernels(row)), row.profile.flops
        return [
            label(row),
            f"{row.profile.nodes} → {len(_kernels(row))}",
            figure(total),
            figure(sum(kernel.ms for kernel in _kernels(row) if kernel.layout)),
            figure(flops / total / 1e6 if flops and total else None),
        ]

    headers = ["", "nodes →\nkernels", "in kernels\nms", "layout\nms", "GFLOP/s"]
    note = "A profiler adds time of its own: compare rows by the timed table."
    return Listing(
        "One request under the profiler", headers, [*map(cells, rows)], {1, 2, 3, 4}, [note]
    )


def _side_by_side(
    title: str, rows: Sequence[Row], key: Callable[[Kernel], str], verbose: bool, most: int
) -> Listing:
    columns = [times(row, key) for row in rows]
    names = sorted(
        {n for c in columns for n in c}, key=lambda n: (-sum(c.get(n, 0) for c in columns), n)
    )
    shown, rest = (names, []) if verbose else (names[:most], names[most:])
    longest = min(max(WIDTH - COLUMN * len(rows) - 6, SHORTEST_NAME), LONGEST_NAME)
    lines = [
        [n if verbose else shortened(n, longest), *(_ms(c.get(n)) for c in columns)] for n in shown
    ]
    if rest:
        lines.append([f"{len(rest)} more", *(_ms(sum(c.get(n, 0) for n in rest)) for c in columns)])
    backends = [backend_label(row) for row in rows]
    headers = [
        f"{text if backends.index(text) == place else ''}\n{row.variant or row.build}"
        for place, (text, row) in enumerate(zip(backends, rows, strict=True))
    ]
    return Listing(title, ["", *headers], lines, range(1, len(rows) + 1))


def _differences(static: Row, other: Row) -> Listing:
    """By the runtime's own kinds of kernel, as that is where two builds of one graph differ."""
    ours, theirs = (times(row, lambda kernel: kernel.op) for row in (static, other))
    counts = [Counter(kernel.op for kernel in _kernels(row)) for row in (static, other)]
    changes = {op: theirs.get(op, 0) - ours.get(op, 0) for op in sorted(ours | theirs)}
    largest = sorted(changes, key=lambda op: -abs(changes[op]))[:MOST_DIFFERENCES]
    lines = [
        [
            shortened(op, 30),
            *(str(counts[0][op]), _ms(ours.get(op)), str(counts[1][op]), _ms(theirs.get(op))),
            f"{changes[op]:+.3f}",
        ]
        for op in largest
    ]
    lines.append(["all kernels", "", _ms(sum(ours.values())), "", _ms(sum(theirs.values()))])
    lines[-1].append(f"{sum(changes.values()):+.3f}")
    headers = ["kernel", "static\ncount", "ms", f"{other.build}\ncount", "ms", "change"]
    title = f"Where {backend_label(static)} {other.build} differs from static"
    return Listing(title, headers, lines, range(1, 6))


def _ms(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if value < 1 else figure(value)
