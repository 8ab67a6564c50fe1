"""For the github-action-benchmark action, with `tool: customSmallerIsBetter`."""

import json
import re
from collections.abc import Iterator, Sequence

from shapebench.files import printable
from shapebench.results.document import USABLE, Result, Row

# The action puts names into pages and comments as they are, and the format has no escapes.
MARKUP = re.compile(r"[<>&`|\[\]*@\\\"']")


def github_benchmark(results: Sequence[Result]) -> str:
    """A row with wrong outputs is left out: its time is no benchmark."""
    rows = [row for result in results for row in _benchmarks(result) if row.status in USABLE]
    return json.dumps([entry for row in rows for entry in _entries(row)], indent=1) + "\n"


def _benchmarks(result: Result) -> list[Row]:
    """Nor is a trial that confirmed no rate."""
    searched = {(each.model, each.id) for each in result.workloads if each.capacity_within_ms}
    return [r for r in result.rows if r.capacity or (r.model, r.workload) not in searched]


def _encoded(character: str) -> str:
    return f"%{ord(character):02X}"


def _entries(row: Row) -> Iterator[dict[str, object]]:
    name = printable(MARKUP.sub(lambda found: _encoded(found[0]), row.id), mark=_encoded)
    if row.capacity:  # The action is told that smaller is better.
        yield {
            "name": f"{name} capacity",
            "unit": "ms a request",
            "value": 1e3 / row.capacity.requests_per_s,
        }
    elif (latency := row.latency_ms) and not row.overloaded:
        entry: dict[str, object] = {"name": f"{name} latency", "unit": "ms", "value": row.time_ms}
        if latency.high and not (row.sights or row.queue):
            entry["range"] = f"± {latency.high - latency.median:.3g}"
        if row.kernels_by:
            entry["extra"] = f"with {MARKUP.sub('', row.kernels_by)}'s kernels"
        yield entry
    if row.memory_mb:
        yield {"name": f"{name} memory", "unit": "MB", "value": row.memory_mb.peak}
