"""A generator's figures, from its steps."""

import itertools
import math
import statistics
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.baseline import against_twins
from shapebench.analysis.summary import calls_ms, summarize
from shapebench.arrays import Array
from shapebench.check.tokens import lengths, top
from shapebench.config.gate import GateConfig
from shapebench.deploy.generation.wiring import PROMPT
from shapebench.experiment.generation.cases import DecoderWorkload
from shapebench.experiment.generation.programs import Program
from shapebench.experiment.generation.rows import case_of
from shapebench.findings.finding import Finding
from shapebench.findings.generation import SlowFirstToken
from shapebench.inputs.decoders.wiring import describe
from shapebench.measure.samples import GroupSamples, RowSamples
from shapebench.results.document import AtDepth, Comparison, Generated, Generation, Quality, Row
from shapebench.results.wording import label

DEPTHS = 8
SLOWER_START = 1.25
FIRST_TOKEN = " (first token)"


def generation_rows(group: GroupSamples, threads: int, bandwidth: float | None) -> dict[str, Row]:
    """`bandwidth` is in bytes a second."""
    depths = np.array(lengths(group.workload.requests))

    def with_figures(row: Row, samples: RowSamples) -> Row:
        if not row.launches:
            return row
        found = _generation(row, samples, depths, bandwidth if row.device == "CPU" else None)
        kept = Quality(
            samples=len(depths), cosine=None, worst_cosine=None, agreement=found.agreement
        )
        return row.model_copy(update={"generation": found, "quality": kept if row.lossy else None})

    rows = summarize(group, threads)
    return {key: with_figures(row, group.rows[key]) for key, row in rows.items()}


def generated(case: DecoderWorkload, bandwidth: float | None) -> Generated:
    wiring, prompts, static = case.decoder.wiring, case.prompts, case.programs.get("static")
    tokens = np.reshape([top(each) for each in case.original], (-1, prompts.new_tokens)).tolist()
    parts = static.layout.parts if isinstance(static, Program) else ()
    spoken = ([*itertools.takewhile(lambda n: n not in wiring.stop, each)] for each in tokens)
    given = (each[wiring.encoder_tokens or PROMPT] for each in prompts.requests)
    return Generated(
        prompts=[ids.ravel().tolist() for ids in given],
        tokens=tokens,
        texts=[prompts.tokenizer.decode(each) for each in spoken] if prompts.tokenizer else [],
        wiring=describe(case.decoder.parts, wiring),
        cache_sizes=list(case.ladder.sizes) if parts else [],
        chunk=next((part.tokens for part in parts if part.role == "chunk"), None),
        bandwidth_gb_s=bandwidth and bandwidth / 1e9,
    )


def with_first_tokens(
    analysis: Analysis, rows: Mapping[str, Row], twins: Mapping[str, str], gate: GateConfig
) -> Analysis:
    """Rows are ranked by their steps. A gate also holds the first token to its threshold."""
    timed = {key: _first_tokens(row) for key, row in rows.items() if row.generation}
    pairs = [(timed[new], timed[old]) for new, old in twins.items() if {new, old} <= timed.keys()]
    more = against_twins(pairs, gate)
    return replace(
        analysis,
        changes=[*analysis.changes, *more.changes],
        findings=[*analysis.findings, *more.findings, *_slow_starts(analysis, rows)],
    )


def best_to_keep(
    rows: Collection[Row],
    comparisons: Collection[Comparison],
    swept: Mapping[str, str],
    barred: Collection[str],
) -> Row | None:
    """The fastest over all prompts of those that are `ok` on each. `swept` are their threads.

    Nothing is lost for a gain that is not settled.
    """
    unproven = {c.row for c in comparisons if c.purpose == "baseline" and c.verdict != "faster"}
    barred = {*barred, *(row.id for row in rows if row.lossy and row.id in unproven)}
    alike: dict[object, list[Row]] = {}
    for row in rows:
        alike.setdefault((row.model, row.name, swept[row.workload]), []).append(row)

    def is_right(own: list[Row]) -> bool:
        return all(row.status == "ok" and row.id not in barred for row in own)

    def time(own: list[Row]) -> float:
        return math.prod(row.time_ms or math.inf for row in own)

    best = min(filter(is_right, alike.values()), key=time, default=None)
    return best[-1] if best else None


def _generation(
    row: Row, samples: RowSamples, depths: Array, bandwidth: float | None
) -> Generation:
    launches, drift = samples.launches, row.drift_factor
    firsts = [statistics.fmean(b.figures.total_ns for b in n.first_pass) / 1e6 for n in launches]
    times = np.concatenate([calls_ms(launch) for launch in launches]) * drift
    at = np.concatenate([depths[list(launch.driver.timed)] for launch in launches])
    spans = (span for span in np.array_split(np.unique(at), DEPTHS) if span.size)
    checks = [launch.check for launch in launches if launch.check]
    speed, read = 1e3 / float(times.mean()), case_of(samples.row.spec).bytes_read(float(at.mean()))
    return Generation(
        first_token_ms=statistics.median(firsts) * drift,
        tokens_per_s=speed,
        by_depth=[
            AtDepth(depth=round(span.mean()), tokens_per_s=1e3 / times[np.isin(at, span)].mean())
            for span in spans
        ],
        agreement=min((c.agreement for c in checks if c.agreement is not None), default=None),
        kl=max((c.kl for c in checks if c.kl is not None), default=None),
        bandwidth_share=bandwidth and read * speed / bandwidth,
        first_tokens_ms=firsts,
    )


def _first_tokens(row: Row) -> Row:
    """A row whose calls are those, and which has nothing else to compare."""
    assert row.generation and row.latency_ms
    times = zip(row.launches, row.generation.first_tokens_ms, strict=True)
    changed = {
        "id": row.id + FIRST_TOKEN,
        "launches": [launch.model_copy(update={"time_ms": ms}) for launch, ms in times],
        "latency_ms": row.latency_ms.model_copy(update={"mean": row.generation.first_token_ms}),
    }
    same = {"status": "ok", "precision": "", "memory_mb": None, "artifact_mb": None}
    return row.model_copy(update=changed | same)


def _slow_starts(analysis: Analysis, rows: Mapping[str, Row]) -> Iterator[Finding]:
    for advice in (each for each in analysis.recommendations if each.use and each.baseline):
        best, base = rows[advice.use[0]], rows[advice.baseline or ""]
        if not (best.generation and base.generation):
            continue
        ours, theirs = best.generation.first_token_ms, base.generation.first_token_ms
        saved_ms = (base.time_ms or 0) - (best.time_ms or 0)
        if ours > SLOWER_START * theirs and saved_ms > 0:
            where = advice.workload if len(analysis.recommendations) > 1 else None
            yield SlowFirstToken(
                label(best), ours - theirs, math.ceil((ours - theirs) / saved_ms), where
            )
