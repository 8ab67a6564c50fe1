"""The default command beside another revision's: how long it takes, and what it settles.

`python benchmarks/settled_answer.py REVISION [minilm] [resnet50] [ocr-rec]` takes about 30 minutes.
Both are installed as wheels, and take turns in the order ABBA, each with an empty cache.
"""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import corpus
from against_revision import figure, installed_at, race
from figures import Figure, conclude
from main_job import installed
from shapebench import Result

CASES = {
    "minilm": (corpus.flags("minilm"), 1 / 2, 2, 16),
    "resnet50": (corpus.flags("resnet50"), 1 / 2, 2, 12),
    "ocr-rec": (["--shape", "x:1x3x48x120..320"], 1 / 3, 1, 4),
}
"""The flags, the share of the time that it may take, the pairs, and the long run's launches."""


def settled(result: Result) -> int:
    found = (each for each in result.comparisons if each.verdict != "inconclusive")
    return len({frozenset((each.row, each.baseline)) for each in found})


def ratios(result: Result) -> dict[str, float]:
    return {each.row: each.ratio for each in result.comparisons if each.purpose == "baseline"}


def apart(result: Result, long: Result) -> list[float]:
    return [abs(ratio / ratios(long)[row] - 1) for row, ratio in ratios(result).items()]


def beside(name: str, programs: Sequence[Path], folder: Path) -> Iterator[Figure]:
    flags, most, pairs, launches = CASES[name]
    words = ["run", corpus.path(name), *flags]
    times = race(programs, [*words, "--json", "{}.json"], pairs, folder)
    before, now = ([Result.read(folder / f"{s}/{n}.json") for n in range(pairs)] for s in "01")
    more = ["--launches", str(launches), "--json", folder / "long.json"]
    subprocess.run([programs[1], *words, *more], check=True, capture_output=True)
    long = Result.read(folder / "long.json")

    yield figure(name, times, most)
    had, has = ([settled(each) for each in side] for side in (before, now))
    enough = statistics.fmean(has) >= statistics.fmean(had)
    yield f"{name}: comparisons settled", str(has), f"at least {had}", enough
    old, new = ([gap for each in side for gap in apart(each, long)] for side in (before, now))
    found = f"at worst {max(new):.1%}, median {statistics.median(new):.1%}"
    found += f" (before: {max(old):.1%}, {statistics.median(old):.1%})"
    yield f"{name}: ratios against {launches} launches", found, "within 5%", max(new) <= 0.05


if __name__ == "__main__":
    revision, *names = sys.argv[1:]
    both = installed_at(revision), installed()
    with tempfile.TemporaryDirectory() as scratch:
        conclude([each for name in names or CASES for each in beside(name, both, Path(scratch))])
