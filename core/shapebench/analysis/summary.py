"""From a row's samples to its figures in the result document."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shapebench.analysis.drift import without_drift
from shapebench.analysis.queues import queueing
from shapebench.analysis.ratios import Pairing
from shapebench.analysis.statistics import Estimate
from shapebench.arrays import Array
from shapebench.check.checker import CheckResult, overall
from shapebench.experiment.problems import Problem
from shapebench.files import MB
from shapebench.measure.samples import GroupSamples, LaunchSamples, RowSamples
from shapebench.metrics import METRICS
from shapebench.results.document import Latency, Launch, Memory, Row, SecondShape, Sights
from shapebench.workers.drivers.paced import Paced

MOST_SAMPLES = 100
SUSPECT_SLOWDOWN = 2.0
GROWTH, GROWTH_MB = 1.25, 20
"""Memory counts as growing if a mix adds both this share and this much."""

Fields = dict[str, Any]


def summarize(group: GroupSamples, threads: int) -> dict[str, Row]:
    """By id. `threads` is what a row has if its runtime does not tell."""
    rows = {key: _row(row, group, threads) for key, row in group.rows.items()}
    anchor = Pairing.among(rows.values()).anchor
    return {key: without_drift(row, anchor) if anchor else row for key, row in rows.items()}


def calls_ms(launch: LaunchSamples) -> Array:
    times_ns: Array = np.concatenate([block.times_ns for block in launch.blocks])
    return times_ns / 1e6


def shapes_of(group: GroupSamples, places: Iterable[int]) -> list[tuple[tuple[int, ...], ...]]:
    requests = group.workload.requests
    return [tuple(array.shape for array in requests[place].values()) for place in places]


def first_sights(group: GroupSamples, launch: LaunchSamples) -> Array:
    """For each call of the first pass, whether its shape was new to the session."""
    places = launch.driver.first_pass
    warmed_up, *shapes = shapes_of(group, [0, *places])
    earliest = dict(reversed(list(zip(shapes, places, strict=True))))
    new = {place for shape, place in earliest.items() if shape != warmed_up}
    return np.array([place in new for place in places], bool)


def _row(samples: RowSamples, group: GroupSamples, threads: int) -> Row:
    fields = _identity(samples, group, threads) | _artifact(samples)
    if samples.untimed:
        checks = _verdict(samples.untimed, samples)
        fields["remarks"] += checks.pop("remarks")
        return Row(**fields, **checks)
    if samples.problem or not samples.launches:
        return Row(**fields, **_problem(samples.problem))
    times = _times(samples.launches, group, samples.row.spec.case.items)
    if isinstance(driver := group.driver, Paced):
        pooled = np.concatenate([*map(calls_ms, samples.launches)])
        times |= {"queue": queueing(samples, driver, pooled), "sights": None}
    checks = _checks(samples)
    fields["remarks"] += checks.pop("remarks")
    memory = _memory([launch for launch in samples.launches if launch.driver.meets_all], group)
    return Row(**fields, **times, **memory, **checks, stopped=samples.stopped)


def _identity(samples: RowSamples, group: GroupSamples, threads: int) -> Fields:
    spec, artifact = samples.row.spec, samples.row.artifact
    notes = [artifact.manifest.notes] if artifact else []
    notes += [launch.usage.notes for launch in samples.launches[:1]]
    probe = spec.backend.probe
    remarks = [*probe.remarks, *(r for each in notes for r in each.remarks)] if artifact else []
    return {
        "id": spec.id,
        "model": spec.case.model.label,
        "host": group.host,
        "workload": spec.case.id,
        "backend": spec.backend.spec.name,
        "options": spec.options,
        "kernels_by": spec.backend.kernels_by,
        "version": probe.version,
        "device": probe.device,
        "threads": next((each.threads for each in reversed(notes) if each.threads), threads),
        "precision": spec.precision,
        "variant": spec.case.model.variant,
        "lossy": spec.lossy,
        "build": spec.build,
        "metric": group.driver.metric,
        "offload": next((vars(each.offload) for each in notes if each.offload), None),
        "footprint": next((vars(each.footprint) for each in notes if each.footprint), None),
        "facts": {key: value for each in notes for key, value in each.facts.items()},
        "remarks": list(dict.fromkeys(remarks)),
    }


def _artifact(samples: RowSamples) -> Fields:
    if (artifact := samples.row.artifact) is None:
        return {}
    return {
        "artifact_mb": artifact.size / MB,
        "cached": artifact.cached,
        "cache_key": artifact.key,
        "build_s": artifact.manifest.build_s if samples.row.spec.backend.ahead_of_time else None,
    }


def _problem(problem: Problem | None) -> Fields:
    fields = vars(problem or Problem("failed", "interrupted before it was measured"))
    return {"problem" if name == "message" else name: value for name, value in fields.items()}


def _times(launches: Sequence[LaunchSamples], group: GroupSamples, items: float) -> Fields:
    metric, calls = METRICS[group.driver.metric], [calls_ms(launch) for launch in launches]
    blocks = [[block.figures for block in launch.blocks] for launch in launches]
    pooled, every_block = np.concatenate(calls), [block for own in blocks for block in own]
    places = np.linspace(0, len(pooled) - 1, min(len(pooled), MOST_SAMPLES)).astype(int)
    on_device = [b.device_ms for each in launches for b in each.blocks if b.device_ms is not None]
    return {
        "latency_ms": _latency(calls),
        "launches": [
            Launch(
                number=launch.number,
                group=launch.part,
                time_ms=metric.of_launch(own, times),
                warm_up_calls=launch.warm_up.calls,
                blocks=own,
                end_s=launch.end_s,
            )
            for launch, own, times in zip(launches, blocks, calls, strict=True)
        ],
        "samples": [round(time * 1e6) for time in pooled[places]],
        "requests_per_s": metric.requests_per_s(every_block),
        "items_per_s": metric.requests_per_s(every_block) * items,
        "cpu_ms": sum(block.cpu_ns for block in every_block) / 1e6 / len(pooled),
        "load_s": launches[0].loaded.seconds,
        "first_call_ms": statistics.median(each.warm_up.first_call_ns for each in launches) / 1e6,
        "device_ms": statistics.median(on_device) if on_device else None,
        "sights": None if group.driver.replayed is None else _sights(launches, pooled, group),
    }


def _latency(calls: Sequence[Array]) -> Latency:
    pooled = np.concatenate(calls)
    median, p95, p99 = map(float, np.percentile(pooled, [50, 95, 99]))
    half = Estimate.of([math.log(np.median(times)) for times in calls]).half_width()
    low, high = (median * math.exp(side * half) if half < 50 else None for side in (-1, 1))
    return Latency(median=median, low=low, high=high, mean=float(pooled.mean()), p95=p95, p99=p99)


def _sights(launches: Sequence[LaunchSamples], settled_ms: Array, group: GroupSamples) -> Sights:
    def new_ns(launch: LaunchSamples) -> Array:
        met_ns: Array = np.concatenate([block.times_ns for block in launch.first_pass])
        return met_ns[first_sights(group, launch)]

    # Each launch weighs the same, as in the settled times, so that drift moves both alike.
    means = [times.mean() for times in map(new_ns, launches) if times.size]
    return Sights(
        first_ms=statistics.fmean(means) / 1e6 if means else None,
        later_ms=float(settled_ms.mean()),
        first_pass=[block.figures for block in launches[0].first_pass],
    )


def _memory(launches: Sequence[LaunchSamples], group: GroupSamples) -> Fields:
    def typical(readings: Iterable[float | None], unit: int = MB) -> float | None:
        known = [reading for reading in readings if reading is not None]
        return statistics.median(known) / unit if len(known) == len(launches) else None

    memory = Memory(
        first=typical(each.warm_up.first_bytes for each in launches) or 0.0,
        peak=typical(each.usage.peak_bytes for each in launches) or 0.0,
        mapped=typical(each.usage.mapped_bytes for each in launches),
        device=typical((each.usage.device_mb for each in launches), 1),
    )
    # Warm-up ran the largest shape, so size explains no growth after it. Nor do mapped weights,
    # which count as more of their pages are touched.
    warm = typical(each.warm_up.peak_bytes for each in launches) or 0.0
    warm_mapped = typical(each.warm_up.mapped_bytes for each in launches) or 0.0
    touched = (memory.mapped or 0.0) - warm_mapped
    grown = memory.peak - touched > max(warm * GROWTH, warm + GROWTH_MB)
    new_shapes = bool(first_sights(group, launches[0]).any())
    return {"memory_mb": memory, "memory_grows": grown and new_shapes}


def _checks(samples: RowSamples) -> Fields:
    spec, launches, second_shape = samples.row.spec, samples.launches, None
    elsewhere = {}
    if spec.second and (found := launches[0].second_check):
        there = [launch for launch in launches if launch.second_ns is not None]
        times_ms = [(launch.second_ns or 0) / 1e6 for launch in there]
        slowdown = np.median(np.divide(times_ms, [np.median(calls_ms(n)) for n in there]))
        second_shape = SecondShape(
            median_ms=statistics.median(times_ms),
            error=_finite(found.error),
            suspect=bool(slowdown > SUSPECT_SLOWDOWN * max(1.0, spec.second.growth)),
        )
        elsewhere = {spec.second.label: found}
    worst = overall([launch.check for launch in launches if launch.check], elsewhere)
    return _verdict(worst, samples) | {"second_shape": second_shape}


def _verdict(worst: CheckResult, samples: RowSamples) -> Fields:
    return {
        "status": worst.status,
        "problem": worst.reason or None,
        "error": _finite(worst.error),
        "rule": (rule := worst.rule or samples.row.spec.checker.rule).name,
        "tolerance": rule.limit,
        "remarks": worst.remarks,
    }


def _finite(error: float) -> float | None:
    return error if math.isfinite(error) else None
