"""How often the gate is wrong, on minilm with default measurement settings. About 25 minutes.

`python benchmarks/gate.py [quiet] [busy] [planted] [fine]` runs only those parts.
"""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

import corpus
import shapebench
from figures import Figure, conclude
from publish import TEST_BACKENDS
from shapebench import Result
from shapebench.results.document import Document

RUNS = 20
# One row of each model. More rows would only make each claim stricter, and the script longer.
ROWS = {"original": False, "dynamic": False, **corpus.keywords("minilm")}
seconds: list[float] = []
COMING_AND_GOING = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.2, 3)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.2, 3))
"""


def gated(model: Path, backend: str, threshold: str = "5%") -> Result:
    start, old = time.perf_counter(), corpus.path("minilm")
    result = shapebench.run(model, baseline=old, backend=backend, threshold=threshold, **ROWS)
    seconds.append(time.perf_counter() - start)
    return result


def took() -> str:
    """Of the gates since it was last called."""
    text = f"; median {statistics.median(seconds):.0f} s, at most {max(seconds):.0f} s"
    seconds.clear()
    return text


def fails_on_latency(document: Document) -> bool:
    return any(change.fails and change.aspect == "latency" for change in document.changes)


def alarms(documents: Sequence[Document], what: str) -> Figure:
    count = sum(bool(each.failures) for each in documents)
    for failure in (failure for each in documents for failure in each.failures):
        print(f"{what}: {failure}")
    unsure = sum(each.outcome == "could_not_tell" for each in documents)
    found = f"{count} of {len(documents)}, {unsure} could not tell"
    return f"false alarms, {what}", found, f"at most 1 of {RUNS}", count <= 1


def catches(documents: Sequence[Document], what: str) -> Figure:
    count = sum(map(fails_on_latency, documents))
    return f"caught, {what}", f"{count} of {len(documents)}", f"18 of {RUNS}", count >= 18


def against_itself(machine: str) -> Iterator[Figure]:
    results = [gated(corpus.path("minilm"), "onnxruntime") for _ in range(RUNS + 1)]
    yield alarms(results[:RUNS], f"--baseline, {machine}{took()}")
    yield alarms(
        [shapebench.compare(*p) for p in itertools.pairwise(results)], f"compare, {machine}"
    )
    times = [result.rows[0].time_ms or 0 for result in results]
    print(f"{machine}: the slowest run took {max(times) / min(times):.2f} times the fastest")


def slowed_copy(folder: Path, share: float) -> Path:
    model = onnx.load(corpus.path("minilm"))
    model.metadata_props.add(key="benchmark", value=f"planted_slowdown={share};")
    onnx.save(model, path := folder / f"slowed-{share}.onnx")
    return path


def planted() -> Iterator[Figure]:
    """The test backend waits for that share of each call's own time."""
    with tempfile.TemporaryDirectory() as folder:
        tenth, double = (slowed_copy(Path(folder), share) for share in (0.1, 1.0))
        gates, changes = [], []
        for _ in range(RUNS):
            gates.append(old := gated(tenth, "slowed"))
            # The earlier run's untouched row serves as the old result.
            subject, baseline = old.models
            old = old.model_copy(
                update={"models": [subject.model_copy(update={"role": "baseline"})]}
            )
            new = shapebench.run(double, backend="slowed", label=baseline.id, **ROWS)
            changes.append(shapebench.compare(old, new))
    yield catches(gates, f"--baseline: a 10% slowdown{took()}")
    yield catches(changes, "compare: a doubling")


def fine() -> Figure:
    with tempfile.TemporaryDirectory() as folder:
        model = slowed_copy(Path(folder), 0.04)
        gates = [gated(model, "slowed", "2%") for _ in range(RUNS)]
    return catches(gates, f"--threshold 2%: a 4% slowdown{took()}")


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", COMING_AND_GOING]) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    parts, figures = sys.argv[1:] or ["quiet", "busy", "planted", "fine"], []
    sys.path.append(str(TEST_BACKENDS))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), str(TEST_BACKENDS)])
    )
    if "quiet" in parts:
        figures += against_itself("quiet")
    if "busy" in parts:
        with busy_machine():
            figures += against_itself("busy")
    if "planted" in parts:
        figures += planted()
    if "fine" in parts:
        figures.append(fine())
    conclude(figures)
