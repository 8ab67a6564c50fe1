"""The plots that a result calls for, each with its caption."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from shapebench.files import MB
from shapebench.results.document import AtRate, Result, Row
from shapebench.results.formats.html import plots
from shapebench.results.formats.html.markup import tag
from shapebench.results.formats.html.plots import Pen, Spread
from shapebench.results.profile import operator_of, times
from shapebench.results.wording import label

DASHES = ("static", "dynamic", "original", "bundle")

Colours = Mapping[str, int]


def backend_colours(results: Sequence[Result]) -> Colours:
    """For a whole page, so that a backend looks the same in every plot."""
    names = sorted({row.backend for result in results for row in result.rows if row.latency_ms})
    return {name: number for number, name in enumerate(names)}


def workload_figures(result: Result, rows: Sequence[Row], colours: Colours) -> Iterator[Element]:
    """`rows` are one workload's timed ones."""
    if served := {label(row): row for row in rows if row.capacity}:
        yield _capacity_figure(served, colours)
        return
    old = {model.id for model in result.models if model.role == "baseline"}
    named = {label(row) + " (old)" * (row.model in old): row for row in rows}
    lanes = [
        Spread(
            name, at.median, at.low, at.high, [ns / 1e6 for ns in row.samples], colours[row.backend]
        )
        for name, row in named.items()
        if (at := row.latency_ms) and not row.overloaded
    ]
    if lanes:
        caption = (
            "Dots are calls, with outliers at the edge. The bar is the median, in its interval."
        )
        yield _figure("Latency", caption, plots.spreads(lanes, "ms"))
    speeds = {
        name: [(float(at.depth), at.tokens_per_s) for at in row.generation.by_depth]
        for name, row in named.items()
        if row.generation
    }
    if speeds:
        plot = plots.lines(speeds, "tokens so far", "tokens a second", pens=_pens(named, colours))
        yield _figure("Speed against depth", "Each step reads all the tokens before it.", plot)
    by_id = {row.id: row for row in rows}
    costs = [
        Spread(f"{label(row)}: {c.verdict}", c.ratio, c.low, c.high, (), colours[row.backend])
        for c in result.comparisons
        if c.purpose == "genericity" and (row := by_id.get(c.row))
    ]
    if costs:
        caption = "Right of 1, the dynamic build is slower, and static shapes pay."
        plot = plots.spreads(costs, "dynamic time over static time", mark=1)
        yield _figure("Static against dynamic", caption, plot)
    if curves := {name: _memory_curve(row) for name, row in named.items() if row.sights}:
        caption = "The peak so far, in one launch. The largest shape came first."
        plot = plots.lines(curves, "requests", "MB", pens=_pens(named, colours))
        yield _figure("Memory over the mix", caption, plot)
    if profiles := {name: times(row, operator_of) for name, row in named.items() if row.profile}:
        caption = "One request under each runtime's profiler."
        yield _figure("Time by operator", caption, plots.stacks(_dearest(profiles), "ms"))
    if found := result.specialization:
        series = {
            f"of {name}": [(n, 100 * getattr(c, name)) for n, c in enumerate(found.coverage, 1)]
            for name in ("requests", "time")
        }
        caption = "The share that the hottest shapes cover together."
        yield _figure("Coverage", caption, plots.lines(series, "shapes", "percent"))


def _capacity_figure(rows: Mapping[str, Row], colours: Colours) -> Element:
    found = {name: row.capacity for name, row in rows.items() if row.capacity}
    first = next(iter(found.values()))
    found = {name: each for name, each in found.items() if each.statistic == first.statistic}

    def points(rates: Sequence[AtRate]) -> list[tuple[float, float]]:
        return [(at.requests_per_s, at.latency_ms) for at in rates]

    plot = plots.lines(
        {
            name: [point for point in points(each.simulated) if point[1] < 3 * first.limit_ms]
            for name, each in found.items()
        },
        "requests a second",
        f"{first.statistic} in ms",
        pens=_pens(rows, colours),
        dots={name: points(each.measured) for name, each in found.items()},
        mark=first.limit_ms,
    )
    caption = "Dots were measured, and curves are simulated. The level line is the limit."
    return _figure("Latency against rate", caption, plot)


def sweep_figure(result: Result, colours: Colours) -> Element | None:
    places = {workload.id: place for place, workload in enumerate(result.workloads)}
    old = {model.id for model in result.models if model.role == "baseline"}
    series: dict[str, list[tuple[float, float]]] = {}
    for row in result.rows:
        if row.time_ms and not (row.status == "mismatch" or row.overloaded or row.model in old):
            series.setdefault(label(row), []).append((places[row.workload], row.time_ms))
    if len(places) < 2 or not series:
        return None
    pens = _pens({label(row): row for row in result.rows if label(row) in series}, colours)
    unit = "ms a token" if any(row.generation for row in result.rows) else "ms"
    plot = plots.lines(series, "", unit, list(places), pens)
    return _figure("Latency across the sweep", "Rows with wrong outputs are left out.", plot)


def memory_plan_figure(plan: Mapping[str, Any]) -> Element:
    unit, size = ("MB", MB) if plan["arena_bytes"] > 4 * MB else ("KB", 1024)
    items = [
        (t["name"], t["first"], t["last"] + 1, t["offset"] / size, (t["offset"] + t["size"]) / size)
        for t in plan["tensors"]
    ]
    arena, bound, total = (plan[f"{n}_bytes"] / size for n in ("arena", "lower_bound", "no_reuse"))
    caption = (
        f"Each box is a tensor: when it lives, and where. The arena is {arena:,.1f} {unit}, beside "
        f"a lower bound of {bound:,.1f} and {total:,.1f} without reuse. The peak is at "
        f"{plan['peak_node']}."
    )
    return _figure("Memory plan", caption, plots.boxes(items, "step", f"offset in {unit}"))


def _pens(rows: Mapping[str, Row], colours: Colours) -> dict[str, Pen]:
    """The rows of one backend differ by their dashes, and a build has the same on each backend."""
    pens: dict[str, Pen] = {}
    for name, row in rows.items():
        pen = Pen(colours[row.backend], DASHES.index(row.build))
        while pen in pens.values():
            pen = Pen(pen.colour, pen.dashes + 1)
        pens[name] = pen
    return pens


def _memory_curve(row: Row) -> list[tuple[float, float]]:
    blocks = [*(row.sights.first_pass if row.sights else ()), *row.launches[0].blocks]
    counts = itertools.accumulate(block.count for block in blocks)
    first = row.memory_mb.first if row.memory_mb else 0.0
    return [(0, first), *((n, b.peak_mb or first) for n, b in zip(counts, blocks, strict=True))]


def _dearest(bars: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """As many operators as there are colours, the last for all the rest."""
    names = sorted({name for bar in bars.values() for name in bar})
    names.sort(key=lambda name: -sum(bar.get(name, 0) for bar in bars.values()))
    shown, rest = names[: plots.COLOURS - 1], names[plots.COLOURS - 1 :]
    return {
        row: {name: bar.get(name, 0) for name in shown}
        | ({"(others)": sum(bar.get(name, 0) for name in rest)} if rest else {})
        for row, bar in bars.items()
    }


def _figure(title: str, caption: str, plot: Element) -> Element:
    return tag("figure", tag("h3", title), plot, tag("figcaption", caption))
