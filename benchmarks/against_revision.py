"""This checkout beside another revision: the same answers, and what they cost. About 15 minutes.

`python benchmarks/against_revision.py REVISION [MOST_RATIO] [run] [fix]`. Both are installed as
wheels outside the checkout. They take turns in the order ABBA, each with an empty cache.
"""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import corpus
from figures import Figure, conclude
from main_job import COMMAND, MODEL, installed
from publish import ROOT
from shapebench import Result
from shapebench.inputs.source import find

RUN_PAIRS, FIX_PAIRS = 4, 10
FIXED = ("minilm", "ocr-rec", "magika", "silero-vad")


def installed_at(revision: str) -> Path:
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        return installed(Path(folder), "wheel-before")


def race(
    programs: Sequence[Path], words: Sequence[object], pairs: int, folder: Path
) -> list[float]:
    """The second's time over the first's, for each pair. Each works in a folder of its own.

    `{}` in a word stands for the number of the pair.
    """

    def seconds(side: int, pair: int) -> float:
        (own := folder / str(side)).mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"SHAPEBENCH_CACHE": empty, "PYTHONPATH": ""}
            command = [programs[side], *(str(word).replace("{}", str(pair)) for word in words)]
            start = time.perf_counter()
            subprocess.run(command, cwd=own, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

    turns = [{side: seconds(side, n) for side in ((0, 1), (1, 0))[n % 2]} for n in range(pairs)]
    print(words[0], Path(str(words[1])).stem, [f"{t[0]:.2f} s, {t[1]:.2f} s" for t in turns])
    return [turn[1] / turn[0] for turn in turns]


def figure(what: str, ratios: Sequence[float], most: float) -> Figure:
    ratio = statistics.median(ratios)
    measured = f"{ratio:.3f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"{what}: time now over before", measured, f"at most {most:.3g}", ratio <= most


def run(programs: Sequence[Path], most: float, folder: Path) -> Iterator[Figure]:
    find(MODEL)  # The download does not count.
    ratios = race(programs, [*COMMAND, "--threads", 1, "--json", "out.json"], RUN_PAIRS, folder)
    yield figure("the README's command", ratios, most)
    before, now = (
        [(row.id, row.status) for row in Result.read(folder / side / "out.json").rows]
        for side in "01"
    )
    same = sum(row in before for row in now)
    yield "its row ids and statuses", f"{same} of {len(before)}", "the same", now == before


def fix(programs: Sequence[Path], most: float, folder: Path) -> Iterator[Figure]:
    for name in FIXED:
        for more in ([], ["--no-verify"]):
            words = ["fix", corpus.path(name), *corpus.flags(name), *more, "-o", "fixed.onnx"]
            yield figure(
                " ".join(["fix", name, *more]), race(programs, words, FIX_PAIRS, folder), most
            )


if __name__ == "__main__":
    revision, most_ratio, *parts = [*sys.argv[1:], "1"] if len(sys.argv) == 2 else sys.argv[1:]
    both = installed_at(revision), installed()
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [part for part in (run, fix) if part.__name__ in parts or not parts]
        conclude([f for part in chosen for f in part(both, float(most_ratio), Path(scratch))])
