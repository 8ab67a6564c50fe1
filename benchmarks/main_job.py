"""The README's command, from a wheel that is installed outside the checkout. About 3 minutes."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import corpus
import publish
import shapebench
from figures import Figure, conclude
from shapebench.backends import registry
from shapebench.deploy.artifact import open_session
from shapebench.deploy.manifest import Manifest
from shapebench.inputs.source import find
from shapebench.workers.timing import time_calls

MODEL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
COMMAND = ("run", MODEL, "--dim", "batch_size=1", "--dim", "sequence_length=128")
BUDGETS = {"": (90, 7), "--no-dynamic": (60, 4), "--quick": (30, 4)}
"""For each flag, the seconds that it may take, and the rows that must be ok."""
ROUNDS, CALLS = 21, 5000


def installed(source: Path = publish.ROOT, name: str = "wheel") -> Path:
    python = corpus.environment(corpus.FOLDER / name, [f"{source}[all]"])
    corpus.environment(python.parents[1], ["--force-reinstall", "--no-deps", str(source)])
    return python.with_name("shapebench")


def whole_runs(program: Path) -> Iterator[Figure]:
    find(MODEL)  # The download does not count.
    for flag, (budget, rows) in BUDGETS.items():
        with tempfile.TemporaryDirectory() as empty:
            start, out = time.perf_counter(), Path(empty, "out.json")
            arguments = [*COMMAND, *filter(None, [flag]), "--json", out]
            publish.shapebench(*arguments, program=(program,), SHAPEBENCH_CACHE=empty)
            seconds = time.perf_counter() - start
            ok = sum(row.status == "ok" for row in shapebench.Result.read(out).rows)
        what = f"{flag or 'default'}, empty cache"
        met = seconds <= budget and ok == rows
        yield what, f"{seconds:.0f} s, {ok} rows ok", f"{budget} s, {rows} rows", met
    result = publish.publish("minilm", *COMMAND, "--threads", 1, program=(program,))
    found = publish.ratio(result, "tvm static", "onnxruntime static")
    yield "TVM over static ONNX Runtime, 1 thread", f"{found:.2f}", "at most 1.25", found <= 1.25


def answer_time(program: Path, words: list[str], exit_code: int, most: float) -> Figure:
    def once() -> float:
        start = time.perf_counter()
        assert subprocess.run([program, *words], capture_output=True).returncode == exit_code
        return time.perf_counter() - start

    seconds = statistics.median(once() for _ in range(5))
    return words[-1], f"{seconds:.2f} s", f"at most {most} s", seconds <= most


def overhead() -> Figure:
    """Our timing loop around our adapter, less a bare loop around ONNX Runtime's own call."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "artifact")
        shapebench.build(
            "sample:matmul", dim="M=2,N=2,K=2", backend="onnxruntime", out=out, threads=1
        )
        ours = open_session(out, Manifest.read(out), registry.choose("onnxruntime").create())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        bare = onnxruntime.InferenceSession(out / "model.onnx", options)
        feeds, added = dict(np.load(out / "inputs.npz")), []
    names = [output.name for output in bare.get_outputs()]
    for _ in range(ROUNDS):
        start = time.perf_counter_ns()
        for _ in range(CALLS):
            bare.run(names, feeds)
        bare_ns = (time.perf_counter_ns() - start) / CALLS
        added.append((statistics.fmean(time_calls(ours.run, [feeds] * CALLS)) - bare_ns) / 1e3)
    found = statistics.median(added)
    return "added to a timed call", f"{found:.2f} µs", "at most 2 µs", found <= 2


if __name__ == "__main__":
    command = installed()
    absurd = ["run", str(corpus.path("minilm")), "--dim", "batch_size=1000000000,sequence_length=8"]
    answers = [answer_time(command, ["--help"], 0, 0.3), answer_time(command, absurd, 2, 2)]
    conclude([*whole_runs(command), *answers, overhead()])
