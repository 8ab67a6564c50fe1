"""`run --rate` against queueing theory and MLPerf LoadGen, and whether `capacity` holds.

    python benchmarks/arrivals.py [theory] [loadgen] [minilm] [resnet50]

They take about 7, 10, 12 and 20 minutes. LoadGen needs `pip install mlcommons-loadgen`.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
from publish import TEST_BACKENDS, model, publish, shapebench
from shapebench import Result, Row

CAPACITIES = {
    "minilm": ("--dim", "sequence_length=8..128", "--max-latency", "p99=50ms"),
    "resnet50": (*corpus.flags("resnet50"), "--max-latency", "p99=200ms"),
}
RUNS, PAIRS, PAIR_S, TOKENS = 10, 9, 21, 16


def run(*arguments: object, **variables: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        shapebench(*arguments, "--json", file := Path(folder, "result.json"), **variables)
        return Result.read(file)


def only_row(*arguments: object, **variables: str) -> Row:
    (row,) = run("run", *arguments, **variables).rows
    return row


def theory() -> None:
    """By Pollaczek and Khinchine for one instance, and by Erlang for two."""
    path = os.pathsep.join([str(TEST_BACKENDS), os.environ.get("PYTHONPATH", "")])
    cases = {
        "M/D/1 at 50%": ("call_ms=2", 1, 250, 2 * 0.5 / (2 * (1 - 0.5))),
        "M/D/1 at 70%": ("call_ms=2", 1, 350, 2 * 0.7 / (2 * (1 - 0.7))),
        "M/M/2 at 60%": ("call_ms=3,exponential=true", 2, 400, 3 * 0.6**2 / (1 - 0.6**2)),
    }
    for name, (options, instances, rate, wait_ms) in cases.items():
        flags = "--threads", instances, "--concurrency", instances, "--rate", rate
        flags += "--launches", 30 * instances  # Exponential calls need more to average out.
        small = "sample:matmul", "--dim", "M=2,K=2,N=2", "--no-dynamic"
        queue = only_row(*small, "-b", f"steady:{options}", *flags, PYTHONPATH=path).queue
        found = f"{queue.wait_ms:.3f} ms over {wait_ms:.3f} is {queue.wait_ms / wait_ms:.3f}"
        calls = f"calls of {queue.service_ms:.3f} ms"
        print(f"FIGURE {name}, with {calls}: a wait of {found}. Target: within 5%")


def loadgen() -> None:
    """Both serve the untouched model on one thread, which leaves LoadGen's own a core."""
    flags = model("minilm"), "--dim", f"sequence_length={TOKENS}", "--threads", 1
    flags += "-b", "onnxruntime:aot=false"
    rate = round(0.6 * only_row(*flags).requests_per_s)
    peer = [sys.executable, Path(__file__).with_name("arrivals_loadgen.py"), corpus.path("minilm")]
    ours, theirs = [], []
    for seed in range(PAIRS):
        row = only_row(*flags, "--rate", rate, "--launches", PAIR_S // 3, "--seed", seed)
        ours.append(row.latency_ms.p99)
        said = subprocess.check_output([*peer, *map(str, (TOKENS, rate, PAIR_S, seed))])
        theirs.append(json.loads(said.splitlines()[-1])["p99_ms"])
        print(f"FIGURE pair {seed}: p99 of {ours[-1]:.1f} ms, and {theirs[-1]:.1f} by LoadGen")
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"FIGURE At {rate}/s, our median p99 over LoadGen's: {ratio:.3f}. Target: within 10%")


def capacity(name: str) -> None:
    """The printed command is run at other rates, each time on other arrivals."""
    start = time.perf_counter()
    result = publish(f"{name}-capacity", "capacity", model(name), *CAPACITIES[name])
    print(f"FIGURE {name}: the search took {time.perf_counter() - start:.0f} s. Target: 180")
    best = next(row for row in result.rows if row.id == result.recommendations[0].use[0])
    words, tails = shlex.split(best.capacity.command)[1:], {0.8: [], 1.3: []}
    for seed in range(1, RUNS + 1):
        for factor, seen in tails.items():
            words[words.index("--rate") + 1] = f"{factor * best.capacity.requests_per_s:.3g}"
            again = run(*words, "--seed", seed)
            seen.append((not again.failures, round(again.rows[0].latency_ms.p99)))
    for (factor, seen), target in zip(tails.items(), ("9 or more", "none"), strict=True):
        held, p99s = sum(ok for ok, _ in seen), sorted(p99 for _, p99 in seen)
        print(f"FIGURE {name}: at {factor}x, {held} of {RUNS} hold: {p99s}. Target: {target}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["theory", "loadgen", *CAPACITIES]:
        capacity(part) if part in CAPACITIES else {"theory": theory, "loadgen": loadgen}[part]()
