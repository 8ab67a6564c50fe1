"""The keys of an entry in a suite file. A stored file must keep opening, whatever `run` becomes."""

from typing import Any, Literal

Texts = str | list[str]
ByName = Texts | dict[str, Any]

KEYS: dict[str, Any] = {
    **dict.fromkeys(["model", "label", "baseline", "workload", "reference", "check"], str),
    **dict.fromkeys(["backend", "precision", "keep", "inputs", "fail_on", "op_library"], Texts),
    **dict.fromkeys(["dim", "shape", "value", "freeze", "range", "limit"], ByName),
    **dict.fromkeys(["original", "dynamic", "quick", "profile"], bool),
    **dict.fromkeys(["launches", "requests", "seed", "max_batch"], int),
    **dict.fromkeys(["threads", "concurrency"], int | str | list[int]),
    **dict.fromkeys(["warm_up", "tune_time", "timeout", "tolerance"], float),
    **dict.fromkeys(["min_cosine", "min_agreement"], float),
    **dict.fromkeys(["threshold", "max_memory", "time", "rate", "batch_wait"], str | float),
    "max_latency": Texts | float,
    "variant": Texts | dict[str, str],
    "tune": Literal["latency", "memory"],
}
