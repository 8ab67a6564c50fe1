"""The one engine that every measuring command hands its rows to."""

from collections.abc import Sequence
from pathlib import Path

from shapebench.arrays import save_sets
from shapebench.files import MB
from shapebench.hosts.machine import free_memory
from shapebench.measure.launch import Launch
from shapebench.measure.rows import Entry, Heat, Method
from shapebench.progress import Progress
from shapebench.workers.pool import WorkerPool

WORKER_BYTES = 250 * MB
COPIES_OF_WEIGHTS = 3
"""Runtimes hold weights as mapped, as repacked, and for a moment once more."""
MEMORY_SHARE = 0.8


def measure(pool: WorkerPool, heats: Sequence[Heat], method: Method, progress: Progress) -> None:
    """Fill in each row's visits, or its problem. After an interrupt, whole launches remain."""
    plans = [(heat, _save_requests(pool, heat)) for heat in heats]
    for number in range(method.launches):
        for heat, requests in plans:
            where = f" at {heat.workload.traffic.id}" if len(heats) > 1 else ""
            progress(f"Measuring{where}: launch {number + 1} of {method.launches}")
            for group, entries in enumerate(groups(heat, free_memory() * MEMORY_SHARE)):
                Launch(pool, method, heat, entries, requests, number, group).run()


def groups(heat: Heat, memory: float) -> list[list[Entry]]:
    """All rows together if they fit, else groups that each have the baseline too."""
    arrays = sum(array.nbytes for feeds in heat.workload.requests for array in feeds.values())

    def need(entries: Sequence[Entry]) -> float:
        return sum(WORKER_BYTES + arrays + _expected_peak(entry) for entry in entries)

    step = 2 if heat.paired else 1
    runs = [heat.entries[n : n + step] for n in range(0, len(heat.entries), step)]
    units = list(filter(None, ([entry for entry in unit if entry.runs] for unit in runs)))
    if not units:
        return []
    common = [] if heat.paired else units.pop(0)
    made = [list(common)]
    for unit in units:
        if len(made[-1]) > len(common) and need(made[-1] + unit) > memory:
            made.append(list(common))
        made[-1] += unit
    return made


def _expected_peak(entry: Entry) -> float:
    if entry.visits:
        return float(entry.visits[0].memory["peak_bytes"])
    return COPIES_OF_WEIGHTS * entry.artifact.size if entry.artifact else 0


def _save_requests(pool: WorkerPool, heat: Heat) -> Path:
    """The workload's requests, then the one at the second shape."""
    second = [entry.second.judge.reference.inputs[0] for entry in heat.entries if entry.second]
    return save_sets(pool.folder("requests"), [*heat.workload.requests, *second[:1]])
