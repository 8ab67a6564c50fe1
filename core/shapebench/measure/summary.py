"""From a row's visits to its figures in the result document."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from shapebench.arrays import Array
from shapebench.check.checker import CheckResult
from shapebench.files import MB
from shapebench.measure.rows import Entry, Heat, Method, Problem, Visit
from shapebench.measure.statistics import Estimate
from shapebench.results.document import Latency, Launch, Memory, Row, SecondShape, Sights

MOST_SAMPLES = 100
SUSPECT_SLOWDOWN = 2.0
GROWTH, GROWTH_MB = 1.25, 20
"""Memory counts as growing if a mix adds both this share and this much."""


def summarize(entry: Entry, heat: Heat, method: Method, host: str, items: float) -> Row:
    """`items` is the mean batch size of a request."""
    probe, artifact = entry.runtime.probe, entry.artifact
    notes = [artifact.manifest.notes] if artifact else []
    notes += [visit.notes for visit in entry.visits[:1]]
    row = Row(
        id=entry.id,
        model=entry.model,
        host=host,
        workload=entry.workload,
        backend=entry.runtime.choice.name,
        options=entry.options,
        version=probe.version,
        device=probe.device,
        threads=next((n.threads for n in reversed(notes) if n.threads), method.threads),
        precision=entry.precision,
        variant=entry.variant,
        lossy=entry.lossy,
        build=entry.build,
        status="failed",
        facts={key: value for each in notes for key, value in each.facts.items()},
    )
    if artifact:
        row.remarks = list(dict.fromkeys([*probe.remarks, *(r for n in notes for r in n.remarks)]))
        row.artifact_mb, row.cached, row.cache_key = (
            artifact.size / MB,
            artifact.cached,
            artifact.key,
        )
        row.build_s = artifact.manifest.build_s if entry.runtime.ahead_of_time else None
    if entry.problem or not entry.visits:
        problem = entry.problem or Problem("failed", "interrupted before it was measured")
        row.status, row.problem, row.remedy = problem.status, problem.message, problem.remedy
        row.stage, row.log = problem.stage, problem.log
        return row
    _add_times(row, entry.visits, heat, method, items)
    _add_memory(row, entry.visits, heat)
    _add_findings(row, entry)
    return row


def first_sights(heat: Heat) -> Array:
    """For each request that was replayed, whether its shape was new to the session."""
    requests = heat.workload.requests
    shapes = [tuple(array.shape for array in feeds.values()) for feeds in requests]
    seen, new = set(shapes if heat.prewarmed else shapes[:1]), []
    for place in (heat.workload.replay or ())[: heat.replayed]:
        new.append(shapes[place] not in seen)
        seen.add(shapes[place])
    return np.array(new, bool)


def _add_times(row: Row, visits: Sequence[Visit], heat: Heat, method: Method, items: float) -> None:
    is_mix = heat.workload.replay is not None
    calls = [np.concatenate(visit.times_ns) / 1e6 for visit in visits]
    pooled, blocks = np.concatenate(calls), [block for visit in visits for block in visit.blocks]
    median, p95, p99 = map(float, np.percentile(pooled, [50, 95, 99]))
    half = Estimate.of([math.log(np.median(times)) for times in calls]).half_width()
    low, high = (median * math.exp(side * half) if half < 50 else None for side in (-1, 1))
    mean = float(pooled.mean())
    row.latency_ms = Latency(median=median, low=low, high=high, mean=mean, p95=p95, p99=p99)

    def compared(visit: Visit, times: Array) -> float:
        if method.concurrency > 1:
            return sum(block.wall_ns for block in visit.blocks) / 1e6 / len(times)
        return float(times.mean() if is_mix else np.median(times))

    row.launches = [
        Launch(
            number=visit.launch,
            group=visit.group,
            time_ms=compared(visit, times),
            warm_up_calls=visit.warm_up["calls"],
            blocks=visit.blocks,
        )
        for visit, times in zip(visits, calls, strict=True)
    ]
    places = np.linspace(0, len(pooled) - 1, min(len(pooled), MOST_SAMPLES)).astype(int)
    row.samples = [round(time * 1e6) for time in pooled[places]]
    wall_ms = sum(block.wall_ns for block in blocks) / 1e6 / len(pooled)
    row.requests_per_s = 1e3 / (wall_ms if method.concurrency > 1 else mean)
    row.items_per_s = row.requests_per_s * items
    row.cpu_ms = sum(block.cpu_ns for block in blocks) / 1e6 / len(pooled)
    row.load_s = visits[0].load_s
    row.first_call_ms = statistics.median(v.warm_up["first_call_ns"] for v in visits) / 1e6
    if on_device := [time for visit in visits for time in visit.device_ms]:
        row.device_ms = statistics.median(on_device)
    if is_mix:
        new = np.tile(first_sights(heat), len(visits))
        first, later = (float(pooled[part].mean()) if part.any() else None for part in (new, ~new))
        row.sights = Sights(first_ms=first, later_ms=later)


def _add_memory(row: Row, visits: Sequence[Visit], heat: Heat) -> None:
    def typical(key: str, unit: int = MB) -> float | None:
        readings = [(visit.memory | visit.warm_up)[key] for visit in visits]
        return None if None in readings else float(statistics.median(readings)) / unit

    first, peak = typical("first_bytes") or 0.0, typical("peak_bytes") or 0.0
    mapped, device = typical("mapped_bytes"), typical("device_mb", 1)
    row.memory_mb = Memory(first=first, peak=peak, mapped=mapped, device=device)
    # Warm-up ran the largest shape, so size explains no growth after it. Nor do mapped weights,
    # which count as more of their pages are touched.
    warm = typical("warm_bytes") or 0.0
    touched = (mapped or 0.0) - (typical("warm_mapped_bytes") or 0.0)
    grown = peak - touched > max(warm * GROWTH, warm + GROWTH_MB)
    row.memory_grows = grown and bool(first_sights(heat).any())


def _add_findings(row: Row, entry: Entry) -> None:
    def finite(error: float) -> float | None:
        return error if math.isfinite(error) else None

    findings = [visit.finding for visit in entry.visits if visit.finding]
    if entry.second and (found := entry.visits[0].second_finding):
        ratios = [
            (visit.second_ns or 0) / np.median(np.concatenate(visit.times_ns))
            for visit in entry.visits
        ]
        row.second_shape = SecondShape(
            median_ms=statistics.median(visit.second_ns or 0 for visit in entry.visits) / 1e6,
            error=finite(found.error),
            suspect=bool(np.median(ratios) > SUSPECT_SLOWDOWN * max(1.0, entry.second.growth)),
        )
        if found.status == "mismatch":
            reason = f"at {entry.second.label}, {found.reason}"
            findings.append(CheckResult("mismatch", found.error, reason))
    order = ["ok", "unverified", "mismatch"]
    finding = max(findings, key=lambda each: (order.index(each.status), each.error))
    row.status, row.problem, row.error = (
        finding.status,
        finding.reason or None,
        finite(finding.error),
    )
    row.rule, row.tolerance = entry.judge.rule.name, entry.judge.rule.limit
