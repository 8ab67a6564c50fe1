"""Compiling the sources for this machine, so that they can be checked and timed."""

import os
import platform
import shlex
import shutil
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


def compiler() -> list[str] | None:
    commands = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    return next((words for words in commands if words and shutil.which(words[0])), None)


def compile_library(code: Sequence[Path], weights: Path, library: Path) -> tuple[int, int]:
    """Returns the bytes of the code, and of the stack that it needs."""
    with tempfile.TemporaryDirectory() as folder:

        def run(*words: str | Path) -> None:
            command = [*(compiler() or ["cc"]), *map(str, words)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                raise RuntimeError(f"{command[0]} failed: {done.stderr[:2000]}")

        sources = [path.absolute() for path in (*code, weights)]
        options = [*FLAGS, _THIS_CPU, "-fPIC", "-fstack-usage", "-fno-asynchronous-unwind-tables"]
        run(*options, "-c", *sources)
        objects = [Path(folder, source.stem + ".o") for source in sources]
        run("-shared", *objects, "-lm", "-o", library.absolute())
        # Each file's functions call only those of the next.
        stack = sum(_largest_frame(each.with_suffix(".su")) for each in objects[:-1])
        return sum(each.stat().st_size for each in objects[:-1]), stack


def _largest_frame(report: Path) -> int:
    lines = report.read_bytes().splitlines() if report.exists() else []
    return max((int(line.split(b"\t")[-2]) for line in lines), default=0)
