"""What `specialize` predicts beside what a replay measures, and the cost of dispatch.

`python benchmarks/bundles.py [NAME ...]` takes about 6 minutes.
"""

import shutil
import statistics
import sys
import timeit
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

import corpus
from figures import Figure, conclude
from publish import WORKLOADS, model, publish
from shapebench.backend import Session, TensorSpec
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.model import Model
from shapebench.deploy.routing import CloneShapes

CASES = {
    "minilm": [model("minilm"), "--workload", WORKLOADS / "sentence-encoder.csv"],
    "silero-vad": [
        model("silero-vad"),
        "--workload",
        WORKLOADS / "voice.csv",
        "--freeze",
        "sr=16000",
    ],
    "matmul": ["sample:matmul", "--workload", WORKLOADS / "matmul.csv"],
}
OUT = "bundle"


class Idle(Session):
    def run(self, feeds):
        return ()


def dispatch() -> Figure:
    """Three inputs and four clones. With no outputs, nothing is copied."""
    specs = tuple(TensorSpec(name, "int64", ("batch", "seq")) for name in "abc")
    clones = tuple(CloneShapes(dict.fromkeys("abc", (1, seq))) for seq in (16, 32, 64, 128))
    loaded = Model(SimpleNamespace(inputs=specs, outputs=()), [idle := Idle()] * 5, Bundle(clones))
    feeds = {name: np.zeros((1, 128), np.int64) for name in "abc"}

    def microseconds(run) -> float:
        return timeit.timeit(lambda: run(feeds), number=10_000) * 100

    added = statistics.median(microseconds(loaded.run) - microseconds(idle.run) for _ in range(21))
    return "dispatch", f"{added:.1f} µs", "at most 5 µs", added <= 5


def gains(name: str) -> Iterator[Figure]:
    result = publish(f"{name}-bundle", "specialize", *CASES[name], "--threads", 1, "-o", OUT)
    shutil.rmtree(corpus.FOLDER / OUT, ignore_errors=True)
    found, verdict = result.specialization, result.comparisons[0].verdict
    clones = sum(not clone.refusal for clone in found.clones)
    both = f"{found.predicted_gain:.1%}, {found.measured_gain:.1%}"
    close = abs(found.predicted_gain - found.measured_gain) <= 0.05
    what = f"{name}, {clones} clones on {found.backend}"
    yield f"{what}: predicted and replayed gain", both, "within 5 points", close
    yield f"{name}: the bundle's verdict", verdict, "not slower", verdict != "slower"


if __name__ == "__main__":
    conclude([*(each for name in sys.argv[1:] or CASES for each in gains(name)), dispatch()])
