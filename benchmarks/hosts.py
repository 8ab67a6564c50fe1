"""Other hosts: the same figures over ssh as here, and right outputs on an emulated ARM CPU.

`python benchmarks/hosts.py [ssh] [arm]` takes about 10 minutes. It needs pytest and uv.
"""

import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import corpus
import shapebench
from figures import Figure, conclude
from publish import TEST_BACKENDS

sys.path.append(str(TEST_BACKENDS.parent))
import far

PAIRS = 8


def over_ssh(folder: Path) -> Iterator[Figure]:
    """Both sides are this machine, and take turns in the order ABBA."""
    python = far.environment(folder / "far", "numpy", "onnxruntime")
    keywords = {"launches": 2, "dynamic": False, "original": False, **corpus.keywords("minilm")}

    def row(on: str) -> shapebench.Row:
        backend = f"onnxruntime:python={python}"
        return shapebench.run(corpus.path("minilm"), backend=backend, on=on, **keywords).rows[0]

    with far.sshd(folder) as server:
        os.environ["PATH"] = f"{server.programs}{os.pathsep}{os.environ['PATH']}"
        sides = ["local", server.address]
        pairs = [{on: row(on) for on in sides[:: (-1) ** n]} for n in range(PAIRS)]
    for what, figure, most in (
        ("time", lambda row: row.time_ms, 0.1),
        ("memory", lambda row: row.memory_mb.peak, 0.05),
    ):
        ratios = [figure(pair[server.address]) / figure(pair["local"]) for pair in pairs]
        ratio = statistics.median(ratios)
        found = f"{ratio:.3f} ({min(ratios):.2f} to {max(ratios):.2f})"
        yield (
            f"{what} over ssh, over that here",
            found,
            f"within {most:.0%}",
            abs(ratio - 1) <= most,
        )


def on_arm(folder: Path) -> Iterator[Figure]:
    arm = far.arm(folder)
    os.environ["PATH"] = f"{arm.programs}{os.pathsep}{os.environ['PATH']}"
    backends = [f"{name}:python={arm.python}" for name in ("onnxruntime", "tvm")]
    for name, sizes in (("minilm", "input_ids:1x16"), ("ocr-rec", "x:1x3x48x64")):
        result = shapebench.run(
            corpus.path(name),
            backend=backends,
            on=arm.address,
            shape=sizes,
            quick=True,
            original=False,
        )
        for row in result.rows:
            found = f"{row.status}: {row.problem or f'{row.error:.0e}'}"
            yield f"{name} on ARM: {row.backend}", found, "ok", row.status == "ok"


if __name__ == "__main__":
    parts = {"ssh": over_ssh, "arm": on_arm}
    with tempfile.TemporaryDirectory() as scratch:
        conclude([each for name in sys.argv[1:] or parts for each in parts[name](Path(scratch))])
