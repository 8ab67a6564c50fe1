"""A result as people read it: cells and sentences, which each format lays out in its own way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from shapebench.errors import listing
from shapebench.findings.rows import CheckRemark
from shapebench.results import arrivals, generation
from shapebench.results.document import Host, Mix, Result, Row, Workload, times_first_sights
from shapebench.results.hosts import joined
from shapebench.results.listings import listings
from shapebench.results.section import Column, Section
from shapebench.results.suite import across_hosts, parts_of
from shapebench.results.wording import (
    MARKS,
    backend_label,
    counted,
    figure,
    footprint_text,
    label,
    offload_text,
    outputs,
    runtime_label,
    speed,
)

LONGEST_BACKEND = 12
"""A longer `-b` string goes below the table, and leaves a number in its cell."""
LEGEND = {"same": "= no real difference", "inconclusive": "? not settled"}
EMULATED = "The CPU is emulated, so outputs were checked and nothing was timed."
DATA = {
    "generated": "Checked on generated inputs",
    "given": "Checked on your inputs",
    "golden": "Checked against your expected outputs",
}


def sections(result: Result, verbose: bool = False) -> list[Section]:
    """What several workloads have in common is said once, at the first."""
    made: list[Section] = []
    said: set[object] = set()

    def is_new(statement: object) -> bool:
        return statement not in said and not said.add(statement)  # type: ignore[func-returns-value]

    for section in _each_workload(result, verbose):
        section.about[:] = filter(is_new, section.about)
        section.absent[:] = (row for row in section.absent if is_new(why_absent(row)))
        # What was minor at one workload is said again where its row wins.
        section.footnotes[:] = (n for n in section.footnotes if is_new((n, n in section.minor)))
        made.append(section)
    return made


def _each_workload(result: Result, verbose: bool) -> Iterator[Section]:
    if not (model := across_hosts(result)):
        yield from (_Layout(result, workload, verbose).section() for workload in result.workloads)
        return
    by_workload: dict[str, list[tuple[Host, Section]]] = {}
    numbered: list[str] = []
    for part in parts_of(result):
        for workload in part.workloads:
            section = _Layout(part, workload, verbose, numbered=numbered).section()
            by_workload.setdefault(workload.id, []).append((part.hosts[0], section))
    yield from (joined(model, hosts) for hosts in by_workload.values())


def interim_section(result: Result, workload: Workload) -> Section:
    """While it is measured. Rows that wait for their first launch have a line too."""
    section = _Layout(result, workload, verbose=False, waiting=True).section()
    return replace(section, chosen=())


def is_waiting(row: Row) -> bool:
    """A row that has really failed says at which stage."""
    return row.status == "failed" and not (row.stage or row.launches)


def keeps(result: Result) -> list[tuple[str, str]]:
    """Each command that keeps a winner or repeats its load, after the words that lead to it."""
    rows, found = {row.id: row for row in result.rows}, {}
    workloads = {each.id: each for each in result.workloads}
    for row in (rows[key] for advice in result.recommendations for key in advice.use[:1]):
        if row.capacity:
            host = f" on {row.host}" * (len(result.hosts) > 1)
            found[row.capacity.command] = f"To repeat it{host}:"
    for advice in result.recommendations:
        if advice.command and advice.command not in found:
            row = rows[advice.use[0]]
            shared = sum(each.command == advice.command for each in result.recommendations) > 1
            where = f" at {advice.workload}" * (len(workloads) > 1 and not shared)
            where = where or ", for this shape only" * (row.build == "static")
            if (workloads[advice.workload].concurrency or result.settings.concurrency) > 1:
                where += ", with the threads of one caller"
            host = f" for {row.host}" * (len(result.hosts) > 1)
            found[advice.command] = f"To keep {label(row)}{host}{where}:"
    return [(words, command) for command, words in found.items()]


def why_absent(row: Row) -> str:
    name = row.backend_text if row.status == "unavailable" else label(row)
    status = f"{row.status} ({row.stage})" if row.status == "failed" and row.stage else row.status
    problem = " ".join((row.problem or "").split())
    problem = problem[:300] + " ..." * (len(problem) > 300)
    stop = "" if problem.endswith((".", "?")) else "."
    return f"{name}: {status}: {problem}" + (f"{stop} {row.remedy}" if row.remedy else "")


class _Layout:
    def __init__(
        self,
        result: Result,
        workload: Workload,
        verbose: bool,
        waiting: bool = False,
        numbered: list[str] | None = None,
    ) -> None:
        """`numbered` are the long backend strings that it shares with other hosts' tables."""
        self._result, self._workload, self._verbose = result, workload, verbose
        self._old = {model.id for model in result.models if model.role == "baseline"}
        rows = [row for row in result.rows if row.workload == workload.id]
        shown = {
            row.id for row in rows if row.latency_ms or row.ran or (waiting and is_waiting(row))
        }
        self._absent = [row for row in rows if row.id not in shown]
        self._rows = [row for row in rows if row.id in shown]
        self._concurrency = workload.concurrency or result.settings.concurrency
        self._genericity = {
            each.row: each
            for each in result.comparisons
            if each.purpose == "genericity" and each.row in shown
        }
        self._searched = workload.capacity_within_ms
        self._settled = not any(map(times_first_sights, rows))
        self._against = {
            each.row: each
            for each in result.comparisons
            if each.purpose in ("baseline", "gate") and each.row in shown
        }
        if not self._old:
            self._rows.sort(key=self._rank)
        self._alone = numbered is None
        self._long = [] if numbered is None else numbered
        texts = dict.fromkeys(row.backend_text for row in self._rows)
        self._long += [text for text in texts if _needs_footnote(text) and text not in self._long]
        self._emulated = any(host.emulated for host in result.hosts)
        self._advice = next((r for r in result.recommendations if r.workload == workload.id), None)

    def section(self) -> Section:
        advice, about, footnotes = self._advice, dict(self._about()), dict(self._footnotes())
        verdicts = {each.verdict for each in (*self._against.values(), *self._genericity.values())}
        minor = {text for text, is_minor in (about | footnotes).items() if is_minor}
        return Section(
            self._title(),
            list(about),
            list(self._columns()),
            self._rows,
            self._absent,
            [f"[{number}] -b {text}" for number, text in enumerate(self._long, 1)],
            list(footnotes),
            [EMULATED] if self._emulated else [advice.text, *advice.details] if advice else [],
            advice.use if advice else (),
            list(listings(self._result, self._workload, self._verbose)),
            minor.union(advice.background if advice else ()),
            "   ".join(words for verdict, words in LEGEND.items() if verdict in verdicts),
        )

    def _rank(self, row: Row) -> tuple[bool, bool, float]:
        against = self._against.get(row.id)
        if self._searched:
            return (
                False,
                row.status == "mismatch",
                -row.capacity.requests_per_s if row.capacity else 0,
            )
        is_out = row.status == "mismatch" or row.overloaded
        return is_waiting(row), is_out, against.ratio if against else 1

    def _title(self) -> list[str]:
        workload = self._workload
        threads = workload.threads or self._result.settings.threads
        where = workload.id.removesuffix(f" concurrency={workload.concurrency}")
        where = where.removesuffix(f" threads={workload.threads}")
        parts = [self._result.models[0].id, where, counted(threads, "thread")]
        if self._concurrency > 1 or workload.concurrency:
            at_once = f"{counted(self._concurrency, 'request')} at once"
            is_paced = any(row.metric == "paced_mean" for row in self._rows)
            parts.append(counted(self._concurrency, "instance") if is_paced else at_once)
        if self._alone:
            parts += [f"on {host.id}" for host in self._result.hosts if host.remote]
        return parts

    def _about(self) -> Iterator[tuple[str, bool]]:
        """Each sentence, and whether it is minor."""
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
        as_expected = not (by or (graph and graph.blockers)) and workload.data != "golden"
        yield " ".join([*told, f"{DATA[workload.data]}{by}."]), as_expected
        yield from generation.about(workload.generation) if workload.generation else ()
        if queue := next(
            (row.queue for row in self._rows if row.queue and not self._searched), None
        ):
            yield arrivals.about(queue), False
        if stream := workload.stream:
            said = f"A stream of {stream.steps:,} steps, each on the state of the one before"
            if (stream.samples or 0) > stream.steps:
                said += f"; --requests {stream.samples} would feed all of your samples"
            if stream.checked_steps < stream.steps:
                said += f"; checked over {stream.checked_steps:,}, after which rounding decides"
            yield f"{said}.", False
        if mix := workload.mix:
            source = f", drawn from {mix.source_requests:,}" if mix.source_requests else ""
            replay = f"{counted(mix.requests, 'request')} of {counted(mix.shapes, 'shape')}"
            source += f", about {mix.sample:,} in each launch" if mix.sample else ""
            yield f"{replay}{source}{_first_sights(mix, self._settled)}.", False

    def _columns(self) -> Iterator[Column]:
        def latency(name: str) -> Callable[[Row], str]:
            return lambda row: figure(getattr(row.latency_ms, name, None))

        def sight(name: str) -> Callable[[Row], str]:
            return lambda row: figure(getattr(row.sights, name, None))

        is_mix = self._workload.mix is not None
        counts_items = self._concurrency > 1 or len(self._result.workloads) > 1
        yield Column("backend", self._backend, numeric=False)
        yield Column("build", lambda row: row.build, numeric=False)
        if self._old:
            yield Column("model", self._model, numeric=False)
        is_plain = {row.variant or row.precision for row in self._rows} == {"fp32"}
        is_paced = self._searched or any(row.metric == "paced_mean" for row in self._rows)
        if not (is_plain and (is_mix or is_paced or self._workload.generation)):
            yield Column("prec", lambda row: row.variant or row.precision, numeric=False)
        if self._emulated:
            yield Column("outputs", _outputs, numeric=False)
            return
        if self._workload.generation:
            yield from self._generation_columns(is_plain)
            return
        if is_paced:
            yield from self._arrival_columns()
            return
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
        if self._genericity:
            yield Column("time vs\nstatic", self._over_static, numeric=False)
        yield Column("MB\nfirst→peak" if is_mix else "MB", self._memory)
        if not (is_mix or counts_items or self._old):
            yield Column(
                "built\nin s", lambda row: f"{row.build_s:.1f}" if row.build_s else "-", minor=True
            )
        yield Column("outputs", _outputs, numeric=False)

    def _arrival_columns(self) -> Iterator[Column]:
        if self._searched:
            yield from arrivals.capacity_columns(self._rows, self._searched)
        else:
            yield from arrivals.queue_columns(self._rows)
        if self._against:
            yield Column(f"speed\nvs {self._baseline_word()}", self._speed, numeric=False)
        yield Column("MB", lambda row: f"{row.memory_mb.peak:.0f}" if row.memory_mb else "-")
        yield Column("outputs", _outputs, numeric=False)

    def _generation_columns(self, is_plain: bool) -> Iterator[Column]:
        """Beside a column for the precision or the model, there is no room for the bandwidth."""
        cell, share = generation.cell, generation.share
        yield Column("first\nms", cell(lambda found: figure(found.first_token_ms)))
        yield Column("tokens\n/s", cell(lambda found: figure(found.tokens_per_s)))
        if self._against:
            yield Column(f"speed\nvs {self._baseline_word()}", self._speed, numeric=False)
        is_crowded = not is_plain or bool(self._old)
        yield Column("band-\nwidth", cell(lambda g: share(g.bandwidth_share)), minor=is_crowded)
        yield Column("MB", self._memory)
        yield Column("same\ntop", cell(lambda found: share(found.agreement)))
        yield Column("KL", cell(lambda found: generation.divergence(found.kl)), minor=True)
        yield Column("outputs", _outputs, numeric=False)

    def _backend(self, row: Row) -> str:
        if row.backend_text not in self._long:
            return backend_label(row)
        return f"{runtime_label(row)}[{self._long.index(row.backend_text) + 1}]"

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

    def _over_static(self, row: Row) -> str:
        """The cost of genericity."""
        if (found := self._genericity.get(row.id)) is None:
            return ""
        return f"{round(100 * (found.ratio - 1)):+}%{MARKS.get(found.verdict, '')}"

    def _memory(self, row: Row) -> str:
        if row.memory_mb is None:
            return "-"
        first = f"{row.memory_mb.first:.0f}→" if self._workload.mix else ""
        return f"{first}{row.memory_mb.peak:.0f}"

    def _footnotes(self) -> Iterator[tuple[str, bool]]:
        """Each sentence, and whether it is minor."""
        of_checks = [
            f.data["remark"] for f in self._result.findings if f.kind == CheckRemark.kind()
        ]
        winner = self._advice.use[:1] if self._advice else []
        for row in (*self._rows, *self._absent):
            if row.offload:
                yield f"{label(row)}: {offload_text(row.offload)}.", False
            if row.footprint:
                yield f"{label(row)}: {footprint_text(row.footprint)}.", False
        for row in (row for row in self._rows if not is_waiting(row)):
            name = f"{self._model(row)} {label(row)}" if self._old else label(row)
            yield from ((f"{name}: {said}", False) for said in self._troubles(row))
            peers = [
                each
                for each in self._rows
                if runtime_label(each) == runtime_label(row) and each.ran
            ]
            for remark in (each for each in row.remarks if each not in of_checks):
                of_all = all(remark in each.remarks for each in peers)
                # The winner's may be a reason not to ship it. On an accelerator, any row's may
                # say that it is not what it seems.
                of_winner = any(each.id in winner for each in (peers if of_all else [row]))
                # So may one that only rows of a lower precision have.
                of_fp32 = any(remark in each.remarks and each.precision == "fp32" for each in peers)
                is_minor = row.device == "CPU" and of_fp32 and not of_winner
                yield f"{runtime_label(row) if of_all else name}: {remark}", is_minor
        if seconds := [(row, row.second_shape) for row in self._rows if row.second_shape]:
            times = [
                f"{self._backend(row)} {figure(second.median_ms)} ms" for row, second in seconds
            ]
            where = self._workload.second_shape
            if self._old:
                yield f"The dynamic builds were also checked at {where}.", True
            else:
                yield f"The dynamic builds at {where}: {listing(times)}.", True
        if self._verbose:
            yield from ((_details(row, self._result.complete), True) for row in self._rows)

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


def _outputs(row: Row) -> str:
    return "waiting" if is_waiting(row) else outputs(row)


def _first_sights(mix: Mix, settled: bool) -> str:
    if not mix.first_sights:
        return ""
    there = None if mix.source_first_sights is None else _share(mix.source_first_sights)
    if not settled:
        said = f"; {_share(mix.first_sights)} are a shape's first sight"
        return said + (f" ({there} there)" if there else "")
    said = ", timed after each shape's first sight"
    return said + (f" ({there} of requests there)" if there else "")


def _details(row: Row, complete: bool) -> str:
    latency, memory = row.latency_ms, row.memory_mb
    figures = {
        "mean": (latency and latency.mean, "ms"),
        "p99": (latency and latency.p99, "ms"),
        "wait": (row.queue and row.queue.wait_ms, "ms"),
        "CPU": (row.cpu_ms, "ms"),
        "first call": (row.first_call_ms, "ms"),
        "load": (row.load_s, "s"),
        "cached build" if row.cached else "build": (row.build_s, "s"),
        "artifact": (row.artifact_mb, "MB"),
        "mapped": (memory and memory.mapped, "MB"),
    }
    parts = [f"{name} {figure(value)} {unit}" for name, (value, unit) in figures.items() if value]
    stopped = {"early": " (no more were needed)", "time": " (the time ran out)", None: ""}
    launches = f"{len(row.launches)} launch{'es' * (len(row.launches) != 1)}"
    parts.insert(0, launches + stopped[row.stopped] * complete if row.launches else "not timed")
    parts += [f"{key} {value}" for key, value in row.facts.items()]
    return f"{label(row)} ({row.version}, {row.device}): {', '.join(parts)}."


def _needs_footnote(backend_text: str) -> bool:
    return ":" in backend_text and len(backend_text) > LONGEST_BACKEND


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or not share else "under 1%"
