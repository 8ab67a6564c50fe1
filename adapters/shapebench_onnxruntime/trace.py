"""Reading the events that ONNX Runtime's profiler writes."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shapebench.backend import Kernel

WARM_UP_CALLS = 3
_LAYOUT = {"Transpose", "ReorderInput", "ReorderOutput"}


def kernels(events: Sequence[Any], origins: Mapping[str, Sequence[str]]) -> list[Kernel]:
    calls = list(_calls(events))[WARM_UP_CALLS:]
    return [
        Kernel(
            name,
            op,
            statistics.median(call[name, op] for call in calls) / 1e3,
            tuple(origins.get(name, ())),
            op in _LAYOUT,
        )
        for name, op in dict.fromkeys(key for call in calls for key in call)
    ]


def _calls(events: Sequence[Any]) -> Iterator[Counter[tuple[str, str]]]:
    """Each call's microseconds by kernel. An event is written when it ends."""
    times: Counter[tuple[str, str]] = Counter()
    outermost: list[Any] = []
    for event in events:
        if event["name"] == "model_run":
            yield times
            times, outermost = Counter(), []
        elif event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            own, op = event["dur"], event["args"]["op_name"]
            # The time of an If or a Loop includes that of its body, which is listed too.
            while op in ("If", "Loop", "Scan") and outermost and outermost[-1]["ts"] >= event["ts"]:
                own -= outermost.pop()["dur"]
            outermost.append(event)
            times[event["name"].removesuffix("_kernel_time"), op] += max(0, own)
