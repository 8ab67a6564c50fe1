"""Our figures beside benchmark_app's and a bare loop's, and a known memory. About 5 minutes."""

import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import corpus
import shapebench
from figures import Figure, conclude
from publish import TEST_BACKENDS

TURNS, SECONDS = 15, 1
BARE_LOOP = """
import statistics, sys, time
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
feeds = {n: a for n, a in numpy.load(sys.argv[2]).items() if not n.startswith("set#")}
times, end = [], time.perf_counter() + float(sys.argv[3])
while (start := time.perf_counter()) < end:
    session.run(None, feeds)
    times.append(time.perf_counter() - start)
print(statistics.median(times) * 1e3)
"""


def ours(name: str, backend: str) -> float:
    keywords = {"original": False, "dynamic": False, "launches": 1, "threads": 1}
    keywords |= {"save_inputs": corpus.FOLDER / f"{name}.npz", **corpus.keywords(name)}
    return shapebench.run(corpus.path(name), backend=backend, **keywords).rows[0].time_ms


def bare_loop(name: str) -> float:
    files = [corpus.path(name), corpus.FOLDER / f"{name}.npz"]
    return float(subprocess.check_output([sys.executable, "-c", BARE_LOOP, *files, str(SECONDS)]))


def benchmark_app(name: str) -> float:
    shapes = ",".join(f"{key}{list(dims)}" for key, dims in corpus.MODELS[name].shapes.items())
    command = [Path(sys.executable).with_name("benchmark_app"), "-m", corpus.path(name)]
    command += [
        "-hint",
        "none",
        "-nstreams",
        "1",
        "-api",
        "sync",
        "-infer_precision",
        "f32",
        "-nthreads",
        "1",
    ]
    command += ["-pin", "NO"] + ["-ip", "f32"] * (name == "resnet50")  # Not as bytes.
    printed = subprocess.check_output(
        [*command, "-shape", shapes.replace(" ", ""), "-t", str(SECONDS)]
    )
    return float(re.search(rb"Median:\s+([\d.]+) ms", printed)[1])


PEERS: dict[str, Callable[[str], float]] = {
    "openvino": benchmark_app,
    "onnxruntime:aot=false": bare_loop,
}


def agreement() -> Iterator[Figure]:
    for name in ("minilm", "resnet50"):
        for backend, peer in PEERS.items():
            found = statistics.median(ours(name, backend) / peer(name) for _ in range(TURNS))
            what = f"{name}: ours over {peer.__name__}"
            yield what, f"{found:.3f}", "0.95 to 1.05", abs(found - 1) <= 0.05


def memory() -> Figure:
    sys.path.append(os.environ.setdefault("PYTHONPATH", str(TEST_BACKENDS)))
    backends = ["faulty", "faulty:touch_mb=200"]
    plain, heavy = shapebench.run("sample:encoder", backend=backends, quick=True).rows
    found = heavy.memory_mb.peak - plain.memory_mb.peak
    return "200 MB that a backend touches", f"{found:.1f} MB", "190 to 210", abs(found - 200) <= 10


if __name__ == "__main__":
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
    conclude([*agreement(), memory()])
