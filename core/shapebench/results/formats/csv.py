"""For a spreadsheet: a line for each row."""

import csv
import io
from collections.abc import Sequence

from shapebench.files import as_text_cell
from shapebench.results.document import Footprint, Latency, Memory, Result, Row

ROW = ("id", "model", "host", "workload", "backend", "options", "build", "precision", "threads")
FIGURES = ("items_per_s", "build_s", "load_s", "first_call_ms", "cpu_ms", "artifact_mb")
COLUMNS = [
    *ROW,
    *("status", "error"),
    *(f"latency_ms_{name}" for name in Latency.model_fields),
    *(f"memory_mb_{name}" for name in Memory.model_fields),
    *FIGURES,
    *("quality_cosine", "quality_agreement"),
    *("baseline", "ratio", "low", "high", "verdict", "problem"),
]
GENERATION = ("first_token_ms", "tokens_per_s", "agreement", "kl", "bandwidth_share")
QUEUE = ("rate", "requests", "wait_ms", "service_ms", "mean_batch", "load", "overloaded")
CAPACITY = ("requests_per_s", "instances", "threads", "batch", "batch_wait_ms")


def comma_separated(results: Sequence[Result]) -> str:
    text = io.StringIO()
    rows = [row for result in results for row in result.rows]
    generates = any(row.generation for row in rows)
    columns = COLUMNS + [f"generation_{name}" for name in GENERATION] * generates
    columns += ["kernels_by"] * any(row.kernels_by for row in rows)
    if any(row.footprint for row in rows):
        columns += [f"footprint_{name}" for name in Footprint.model_fields]
    for group, names in (("queue", QUEUE), ("capacity", CAPACITY)):
        columns += [f"{group}_{n}" for n in names] * any(getattr(row, group) for row in rows)
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    for result in results:
        against = {c.row: c for c in result.comparisons if c.purpose in ("baseline", "gate")}
        for row in result.rows:
            cells = _flat(row) | dict(against.get(row.id, ()))
            writer.writerow({name: _inert(value) for name, value in cells.items()})
    return text.getvalue()


def _flat(row: Row) -> dict[str, object]:
    cells: dict[str, object] = dict(row) | {"options": row.backend_text.partition(":")[2]}
    for group in (
        "latency_ms",
        "memory_mb",
        "quality",
        "generation",
        "footprint",
        "queue",
        "capacity",
    ):
        cells |= {f"{group}_{name}": value for name, value in getattr(row, group) or ()}
    return cells


def _inert(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    return as_text_cell(value) if isinstance(value, str) else value
