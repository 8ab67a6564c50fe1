"""Keeping the times of a row that left early comparable with those of the rows that went on."""

import statistics

from shapebench.metrics import METRICS
from shapebench.results.document import Row


def without_drift(row: Row, anchor: Row) -> Row:
    """Scale its figures by how the anchor did in all launches, over how it did in this row's."""
    own = {launch.number for launch in row.launches}
    beside = [launch.time_ms for launch in anchor.launches if launch.number in own]
    if not (row.stopped and row.latency_ms and 0 < len(beside) < len(anchor.launches)):
        return row
    if row.queue:  # Its launches differ by their arrivals, and waits grow faster than calls.
        return row
    if row.device != anchor.device:  # A busy CPU does not slow a GPU alike.
        return row
    typical = statistics.median if METRICS[row.metric].latency == "median" else statistics.fmean
    factor = typical([launch.time_ms for launch in anchor.launches]) / typical(beside)

    def scaled(part: object, *names: str, by: float = factor) -> dict[str, float]:
        return {name: value * by for name in names if (value := getattr(part, name)) is not None}

    latency, sights = row.latency_ms, row.sights
    return row.model_copy(
        update={
            "drift_factor": factor,
            "latency_ms": latency.model_copy(update=scaled(latency, *vars(latency))),
            "sights": sights and sights.model_copy(update=scaled(sights, "first_ms", "later_ms")),
            "samples": [round(time * factor) for time in row.samples],
            **scaled(row, "cpu_ms"),
            **scaled(row, "requests_per_s", "items_per_s", by=1 / factor),
        }
    )
