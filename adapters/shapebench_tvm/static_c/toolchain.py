"""Compiling the sources for this machine, so that they can be checked and timed."""

import platform
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

# Compilers vectorize a choice between floats only if they need not keep its exceptions.
FLAGS = (
    "-std=c11",
    "-O2",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fwrapv",
)
_THIS_CPU = "-march=native" if platform.machine() in ("x86_64", "amd64") else "-mcpu=native"


def compile_library(cc: str, code: Sequence[Path], weights: Path, library: Path) -> tuple[int, int]:
    """Returns the bytes of the code, and of the stack that it needs."""
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str | Path) -> str:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                cause = next((line for line in done.stderr.splitlines() if "error" in line), "")
                raise RuntimeError(f"{command[0]} failed, and must build for this machine: {cause}")
            return done.stdout

        sources = [path.absolute() for path in (*code, weights)]
        options = [*FLAGS, _THIS_CPU, "-fPIC", "-fstack-usage", "-fno-asynchronous-unwind-tables"]
        run(cc, *options, "-c", *sources)
        objects = [Path(folder, source.stem + ".o") for source in sources]
        run(cc, "-shared", *objects, "-lm", "-o", library.absolute())
        # Each file's functions call only those of the next.
        stack = sum(_largest_frame(each.with_suffix(".su")) for each in objects[:-1])
        _, *sections = run("size", *objects[:-1]).splitlines()
        return sum(int(size) for line in sections for size in line.split()[:2]), stack


def _largest_frame(report: Path) -> int:
    lines = report.read_bytes().splitlines() if report.exists() else []
    return max((int(line.split(b"\t")[-2]) for line in lines), default=0)
