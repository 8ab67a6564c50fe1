"""Do static shapes pay? Single shapes and a mix, published in results/. About 10 minutes.

`python benchmarks/shapes.py NAME ...` measures only those single shapes again, and the mix.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import corpus
from figures import table
from publish import RESULTS, model, publish
from shapebench import Result
from shapebench.results.wording import figure

SINGLE = {"matmul": ["sample:matmul"]} | {
    name: [model(name), *corpus.flags(name)] for name in ("magika", "distilgpt2-kv", "ocr-rec")
}
BACKENDS = ("onnxruntime", "openvino", "tvm")
READ_LOG = """
import sys
from pathlib import Path
from shapebench.backend import TensorSpec
from shapebench.inputs.workload_log import read_log
from shapebench.inputs.signature import Signature
from shapebench.workers.memory import Meter
meter = Meter()
log = read_log(Path(sys.argv[1]), Signature([TensorSpec("x", "int64", ("batch", "seq"))]))
print(f"{log.tally.total:,} rows in {meter.peak() / 2**20:.0f} MB")
"""


def genericity(result: Result) -> list[str]:
    """A ratio counts only with its verdict."""
    backends = {row.id: row.backend for row in result.rows}
    costs = {backends[c.row]: c for c in result.comparisons if c.purpose == "genericity"}
    return [
        f"{c.ratio:.2f} ({c.low:.2f} to {c.high:.2f}), {c.verdict}"
        if (c := costs.get(name))
        else "-"
        for name in BACKENDS
    ]


def long_log() -> None:
    """Most rows have a shape of their own, which is the worst case for memory."""
    with (
        tempfile.TemporaryDirectory() as folder,
        (log := Path(folder, "log.csv")).open("w") as file,
    ):
        file.write("id,batch,seq\n")
        for seed in range(100):
            sizes = np.random.default_rng(seed).integers(1, 1000, (100_000, 2)).tolist()
            file.writelines(f"{n},{batch},{seq}\n" for n, (batch, seq) in enumerate(sizes))
        file.flush()
        subprocess.run([sys.executable, "-c", READ_LOG, log], check=True)


def main(names: list[str]) -> None:
    for name in names:
        publish(name, "run", *SINGLE[name], "--threads", 1)
    # minilm is from main_job.py.
    results = {name: Result.read(RESULTS / f"{name}.json") for name in (*SINGLE, "minilm")}
    widths = ("--shape", "x:1x3x48x120..320", "--threads", 1, "--no-original")
    mix = publish("ocr-rec-mix", "run", model("ocr-rec"), *widths)
    table(["dynamic over static", *BACKENDS], [[n, *genericity(r)] for n, r in results.items()])
    at_320 = {row.name: row.time_ms for row in results["ocr-rec"].rows}
    table(
        ["ocr-rec", "ms at 320", "first sight", "later", "MB first", "MB peak"],
        [
            [row.name, *map(figure, (at_320[row.name], row.sights.first_ms, row.sights.later_ms))]
            + [f"{size:.0f}" for size in (row.memory_mb.first, row.memory_mb.peak)]
            for row in mix.rows
            if row.sights and row.memory_mb
        ],
    )
    long_log()


if __name__ == "__main__":
    main(sys.argv[1:] or list(SINGLE))
