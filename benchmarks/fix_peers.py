"""`shapebench fix` beside Polygraphy, onnxsim and onnxslim: fix_peers.py [NAME ...].

Each command runs as a whole process, from one environment with compiled bytecode, which is kept
beside the corpus. Then our graph races the smallest right graph of a peer. Needs OpenVINO here.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import onnx

import corpus
import shapebench
from figures import Figure, conclude, table
from fix_race import RUNTIMES, OutputChecker
from shapebench.graph.load import load
from shapebench.graph.properties import count_nodes

PACKAGES = "polygraphy==0.53.6", "onnx-graphsurgeon==0.6.1", "onnxsim==0.8.1", "onnxslim==0.1.98"
OURS, PEERS = ("unverified", "verified"), ("polygraphy", "onnxsim", "onnxslim")
# A child's peak starts at its parent's size, so a small process stands in between.
STOPWATCH = """import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
PEAK_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Of its largest process."""
    nodes: int | None
    """None if the command failed, or its graph is wrong."""


def commands(name: str, source: Path, shapes: dict[str, tuple[int, ...]]) -> dict[str, list]:
    """Each writes the file that is named like its key."""
    sizes = {key: ",".join(map(str, dims)) for key, dims in shapes.items()}
    plain = [f"{key}:{text}" for key, text in sizes.items()]
    listed = [f"{key}:[{text}]" for key, text in sizes.items()]
    ours = ["shapebench", "fix", corpus.path(name), *corpus.flags(name)]
    sanitize = ["polygraphy", "surgeon", "sanitize", source, "--fold-constants"]
    return {
        "unverified": [*ours, "-o", "unverified.onnx", "--no-verify"],
        "verified": [*ours, "-o", "verified.onnx"],
        "polygraphy": [*sanitize, "-o", "polygraphy.onnx", "--override-input-shapes", *listed],
        "onnxsim": ["onnxsim", source, "onnxsim.onnx", "--overwrite-input-shape", *plain],
        "onnxslim": ["onnxslim", source, "onnxslim.onnx", "--input-shapes", *plain],
    }


def frozen(name: str, folder: Path) -> Path:
    """The peers cannot freeze an input, so that is done for them, off the clock."""
    if not (values := corpus.MODELS[name].freeze):
        return corpus.path(name)
    model = onnx.load(corpus.path(name))
    for value in [value for value in model.graph.input if value.name in values]:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        array = np.array(values[value.name], dtype)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        model.graph.input.remove(value)
    onnx.save(model, folder / "frozen.onnx")
    return folder / "frozen.onnx"


def measure(name: str, python: Path, folder: Path) -> tuple[dict[str, Run], str, list[float]]:
    """Each command's run, the best peer, and our graph's time over its graph's on each runtime."""
    source = frozen(name, folder)
    inputs = shapebench.inspect(corpus.path(name), **corpus.keywords(name)).fixed.inputs
    judge, runs = OutputChecker(source, inputs, corpus.MODELS[name].values), {}
    shapes = {spec.name: spec.shape for spec in inputs}
    for tool, (program, *arguments) in commands(name, source, shapes).items():
        timed = [python, "-c", STOPWATCH, python.with_name(program), *arguments]
        code, seconds, peak = map(float, subprocess.check_output(timed, cwd=folder).split())
        out = folder / f"{tool}.onnx"
        nodes = count_nodes(load(out)) if code == 0 and judge.is_right(out) else None
        runs[tool] = Run(seconds, peak / PEAK_UNITS_PER_MB, nodes)
    right = [peer for peer in PEERS if runs[peer].nodes]
    if not (right and all(runs[tool].nodes for tool in OURS)):
        sys.exit(f"{name}: there are no two right graphs to compare: {runs}")
    best = min(right, key=lambda peer: runs[peer].nodes)
    graphs = folder / "verified.onnx", folder / f"{best}.onnx"
    return runs, best, [judge.race(runtime, *graphs) for runtime in RUNTIMES.values()]


def main(names: list[str]) -> None:
    python = corpus.environment(corpus.FOLDER / "peers", [Path(__file__).parents[1], *PACKAGES])
    runs, bests, races = {}, {}, {}
    for name in names:
        print(f"{name} ...", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            runs[name], bests[name], races[name] = measure(name, python, Path(folder))
    tools = *OURS, *PEERS
    totals = {tool: sum(runs[name][tool].seconds for name in names) for tool in tools}
    rows = [
        (name, *(f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB" for run in runs[name].values()))
        for name in names
    ]
    header = "model", "fix --no-verify", "fix", *PEERS
    table(header, [*rows, ("all", *(f"{seconds:.1f} s" for seconds in totals.values()))])
    rows = [
        (
            name,
            *(runs[name][tool].nodes or "failed or wrong" for tool in tools[1:]),
            *(f"{ratio:.3f}" for ratio in races[name]),
        )
        for name in names
    ]
    table(("nodes", "fix", *PEERS, *(f"time over best peer's, {r}" for r in RUNTIMES)), rows)

    figures: list[Figure] = []
    fastest = min(PEERS, key=totals.get)
    for tool, target in zip(OURS, (3, 2), strict=True):
        lead = totals[fastest] / totals[tool]
        figures.append(
            (f"{tool}, against {fastest}", f"{lead:.1f}x", f">= {target}x", lead >= target)
        )
    if "distilgpt2" in runs:
        peak = runs["distilgpt2"]["unverified"].peak_mb
        figures.append(("peak on distilgpt2, unverified", f"{peak:.0f} MB", "< 150 MB", peak < 150))
    ratios = [runs[name]["verified"].nodes / runs[name][bests[name]].nodes for name in names]
    mean, most = statistics.geometric_mean(ratios), max(ratios)
    figures.append(("nodes over the best peer's, geometric mean", f"{mean:.3f}", "< 1", mean < 1))
    figures.append(("the same, worst model", f"{most:.3f}", "<= 1.06", most <= 1.06))
    for runtime, column in zip(RUNTIMES, zip(*races.values(), strict=True), strict=True):
        most = max(column)
        figures.append((f"time on {runtime}, worst model", f"{most:.3f}", "<= 1.05", most <= 1.05))
    conclude(figures)


if __name__ == "__main__":
    main(sys.argv[1:] or list(corpus.MODELS))
