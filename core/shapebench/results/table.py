"""A result as people read it: cells and sentences, which each format lays out in its own way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from shapebench.errors import listing
from shapebench.results.document import Mix, Result, Row, Workload, times_first_sights
from shapebench.results.listings import listings
from shapebench.results.wording import Listing, counted, figure, outputs, speed

LONGEST_BACKEND = 12
"""A longer `-b` string goes below the table, and leaves a number in its cell."""
LEGEND = {"same": "= no real difference", "inconclusive": "? not settled"}
DATA = {
    "generated": "Checked on generated inputs",
    "given": "Checked on your inputs",
    "golden": "Checked against your expected outputs",
}


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Row], str]
    numeric: bool = True


@dataclass(frozen=True)
class Section:
    """One workload."""

    title: list[str]
    """The model's label, then what it ran on."""
    about: list[str]
    columns: list[Column]
    rows: list[Row]
    """Those that were timed, in the order in which they are shown."""
    absent: list[Row]
    keys: list[str]
    """What the numbers in its cells stand for."""
    footnotes: list[str]
    advice: list[str] = field(default_factory=list)
    """The first is the recommendation."""
    chosen: Sequence[str] = ()
    listings: Sequence[Listing] = ()


def sections(result: Result, verbose: bool = False) -> list[Section]:
    """What several workloads have in common is said once, at the first."""
    made: list[Section] = []
    said: set[object] = set()

    def is_new(statement: object) -> bool:
        return statement not in said and not said.add(statement)  # type: ignore[func-returns-value]

    for workload in result.workloads:
        section = _Layout(result, workload, verbose).section()
        section.about[:] = filter(is_new, section.about)
        section.absent[:] = (row for row in section.absent if is_new(why_absent(row)))
        section.footnotes[:] = filter(is_new, section.footnotes)
        made.append(section)
    return made


def why_absent(row: Row) -> str:
    name = row.backend_text if row.status == "unavailable" else row.name
    status = f"{row.status} ({row.stage})" if row.status == "failed" and row.stage else row.status
    problem = " ".join((row.problem or "").split())
    problem = problem[:300] + " ..." * (len(problem) > 300)
    stop = "" if problem.endswith((".", "?")) else "."
    return f"{name}: {status}: {problem}" + (f"{stop} {row.remedy}" if row.remedy else "")


class _Layout:
    def __init__(self, result: Result, workload: Workload, verbose: bool) -> None:
        self._result, self._workload, self._verbose = result, workload, verbose
        self._old = {model.id for model in result.models if model.role == "baseline"}
        rows = [row for row in result.rows if row.workload == workload.id]
        self._absent = [row for row in rows if not row.latency_ms]
        self._rows = [row for row in rows if row.latency_ms]
        self._settled = not any(map(times_first_sights, rows))
        self._against = {
            each.row: each
            for each in result.comparisons
            if each.purpose in ("baseline", "gate") and any(each.row == row.id for row in rows)
        }
        if not self._old:
            self._rows.sort(key=self._rank)
        texts = (row.backend_text for row in self._rows)
        self._long = list(dict.fromkeys(text for text in texts if _needs_footnote(text)))
        self._advice = next((r for r in result.recommendations if r.workload == workload.id), None)

    def section(self) -> Section:
        advice = self._advice
        return Section(
            self._title(),
            list(self._about()),
            list(self._columns()),
            self._rows,
            self._absent,
            [f"[{number}] -b {text}" for number, text in enumerate(self._long, 1)],
            list(dict.fromkeys(self._footnotes())),
            [advice.text, *advice.details] if advice else [],
            advice.use if advice else (),
            list(listings(self._result, self._workload, self._verbose)),
        )

    def _rank(self, row: Row) -> tuple[bool, float]:
        against = self._against.get(row.id)
        return row.status == "mismatch", against.ratio if against else 1

    def _title(self) -> list[str]:
        settings = self._result.settings
        parts = [self._result.models[0].id, self._workload.id, counted(settings.threads, "thread")]
        if settings.concurrency > 1:
            parts.append(f"{settings.concurrency} requests at once")
        return parts

    def _about(self) -> Iterator[str]:
        model, workload = self._result.models[0], self._workload
        told = []
        if graph := next((graph for graph in workload.graphs if graph.model == model.id), None):
            kind = "fully static" if graph.build == "static" else "dimensions open"
            if graph.blockers:
                kind = f"sizes depend on values at {listing(graph.blockers, 2)}"
            told.append(f"{model.nodes} → {graph.nodes} nodes, {kind}.")
        # A row that alone needs another rule has a remark.
        rules = {row.rule for row in self._rows if row.precision != "fp32" and not row.lossy}
        by = f", by the coarse rule for {listing(sorted(map(str, rules)))} models" if rules else ""
        yield " ".join([*told, f"{DATA[workload.data]}{by}."])
        if mix := workload.mix:
            source = f", drawn from {mix.source_requests:,}" if mix.source_requests else ""
            replay = f"{counted(mix.requests, 'request')} of {counted(mix.shapes, 'shape')}"
            yield f"{replay}{source}{_first_sights(mix, self._settled)}."

    def _columns(self) -> Iterator[Column]:
        def latency(name: str) -> Callable[[Row], str]:
            return lambda row: figure(getattr(row.latency_ms, name))

        def sight(name: str) -> Callable[[Row], str]:
            return lambda row: figure(getattr(row.sights, name, None))

        is_mix = self._workload.mix is not None
        counts_items = self._result.settings.concurrency > 1 or len(self._result.workloads) > 1
        yield Column("backend", self._backend, numeric=False)
        yield Column("build", lambda row: row.build, numeric=False)
        if self._old:
            yield Column("model", self._model, numeric=False)
        if not is_mix or {row.variant or row.precision for row in self._rows} != {"fp32"}:
            yield Column("prec", lambda row: row.variant or row.precision, numeric=False)
        if is_mix:
            yield Column("mean\nms", latency("mean"))
            yield Column("p99", latency("p99"))
        else:
            yield Column("median\nms", latency("median"))
            yield Column("p95", latency("p95"))
        if any(row.sights and row.sights.first_ms for row in self._rows):
            yield Column("first\nsight", sight("first_ms"))
            if not self._settled:  # Or it is the mean.
                yield Column("later", sight("later_ms"))
        if any(row.device_ms for row in self._rows):
            yield Column("device\nms", lambda row: figure(row.device_ms))
        if counts_items:
            yield Column("items\n/s", lambda row: figure(row.items_per_s))
        if self._against:
            yield Column(f"speed\nvs {self._baseline_word()}", self._speed, numeric=False)
        yield Column("MB\nfirst→peak" if is_mix else "MB", self._memory)
        if not (is_mix or counts_items or self._old):
            yield Column("built\nin s", lambda row: f"{row.build_s:.1f}" if row.build_s else "-")
        yield Column("outputs", outputs, numeric=False)

    def _backend(self, row: Row) -> str:
        text = row.backend_text
        return f"{row.backend}[{self._long.index(text) + 1}]" if text in self._long else text

    def _model(self, row: Row) -> str:
        return "old" if row.model in self._old else "new"

    def _baseline_word(self) -> str:
        ids = {comparison.baseline for comparison in self._against.values()}
        if self._old:
            return "old"
        return "yours" if any(r.id in ids and r.build == "original" for r in self._rows) else "base"

    def _speed(self, row: Row) -> str:
        if row.id in self._against:
            return speed(self._against[row.id])
        is_baseline = any(each.baseline == row.id for each in self._against.values())
        return self._baseline_word() if is_baseline else "-"

    def _memory(self, row: Row) -> str:
        if row.memory_mb is None:
            return "-"
        first = f"{row.memory_mb.first:.0f}→" if self._workload.mix else ""
        return f"{first}{row.memory_mb.peak:.0f}"

    def _footnotes(self) -> Iterator[str]:
        verdicts = {comparison.verdict for comparison in self._against.values()}
        if legend := [words for verdict, words in LEGEND.items() if verdict in verdicts]:
            yield "   ".join(legend)
        for row in self._rows:
            name = f"{self._model(row)} {row.name}" if self._old else row.name
            yield from (f"{name}: {said}" for said in self._troubles(row))
            peers = [each for each in self._rows if each.backend == row.backend and each.launches]
            for remark in row.remarks:
                of_all = all(remark in each.remarks for each in peers)
                yield f"{row.backend if of_all else name}: {remark}"
        if seconds := [(row, row.second_shape) for row in self._rows if row.second_shape]:
            times = [
                f"{self._backend(row)} {figure(second.median_ms)} ms" for row, second in seconds
            ]
            where = self._workload.second_shape
            yield (
                f"The dynamic builds at {where}: {listing(times)}."
                if not self._old
                else (f"The dynamic builds were also checked at {where}.")
            )
        if self._verbose:
            yield from map(_details, self._rows)

    def _troubles(self, row: Row) -> Iterator[str]:
        if row.problem:
            yield f"{row.status}: {row.problem}. {row.remedy or ''}".strip()
        if row.memory_grows and row.memory_mb:
            yield (
                f"its memory grows with the number of shapes seen, from "
                f"{row.memory_mb.first:.0f} to {row.memory_mb.peak:.0f} MB here."
            )
        if row.second_shape and row.second_shape.suspect:
            yield "over twice as slow at a second shape, as if it had specialized to its first."
        if row.memory_mb and row.memory_mb.device:
            yield f"it also holds {row.memory_mb.device:.0f} MB on {row.device}."


def _first_sights(mix: Mix, settled: bool) -> str:
    if not mix.first_sights:
        return ""
    there = None if mix.source_first_sights is None else _share(mix.source_first_sights)
    if not settled:
        said = f"; {_share(mix.first_sights)} are a shape's first sight"
        return said + (f" ({there} there)" if there else "")
    said = ", timed after each shape's first sight"
    return said + (f" ({there} of requests there)" if there else "")


def _details(row: Row) -> str:
    latency, memory = row.latency_ms, row.memory_mb
    figures = {
        "mean": (latency and latency.mean, "ms"),
        "p99": (latency and latency.p99, "ms"),
        "CPU": (row.cpu_ms, "ms"),
        "first call": (row.first_call_ms, "ms"),
        "load": (row.load_s, "s"),
        "cached build" if row.cached else "build": (row.build_s, "s"),
        "artifact": (row.artifact_mb, "MB"),
        "mapped": (memory and memory.mapped, "MB"),
    }
    parts = [f"{name} {figure(value)} {unit}" for name, (value, unit) in figures.items() if value]
    parts += [f"{key} {value}" for key, value in row.facts.items()]
    return f"{row.name} ({row.version}, {row.device}): {', '.join(parts)}."


def _needs_footnote(backend_text: str) -> bool:
    return ":" in backend_text and len(backend_text) > LONGEST_BACKEND


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or not share else "under 1%"
