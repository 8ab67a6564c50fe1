"""Running the command as a user does, and keeping its result in results/."""

import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import corpus
from shapebench import Result
from shapebench.measure.statistics import Estimate
from shapebench.tasks.steps.verdicts import pairing_for

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "results"
TEST_BACKENDS = ROOT / "tests" / "support" / "plugins"
WORKLOADS = ROOT / "models" / "shapebench_models" / "workloads"
HERE = (sys.executable, "-m", "shapebench_cli")


def model(name: str) -> str:
    """Commands run in the corpus's folder, so that results name no folder of this machine."""
    return name if ":" in name else corpus.path(name).name


def shapebench(*arguments: object, program: tuple[object, ...] = HERE, **variables: str) -> None:
    """A check that fails is no error here: the figures report it."""
    environment = os.environ | {"SHAPEBENCH_HOST": "bench", "COLUMNS": "80"} | variables
    command = [*map(str, program), *map(str, arguments)]
    corpus.FOLDER.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(command, cwd=corpus.FOLDER, env=environment, stderr=subprocess.PIPE)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr.decode())
    print(flush=True)


def publish(name: str, *arguments: object, **keywords: object) -> Result:
    """Write results/NAME.json, and the same as Markdown."""
    (file := RESULTS / f"{name}.json").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as empty:  # So that every build is timed now.
        shapebench(*arguments, "--json", file, SHAPEBENCH_CACHE=empty, **keywords)
    shapebench("report", file, "--out", file.with_suffix(".md"))
    return Result.read(file)


def ratio(result: Result, name: str, baseline: str) -> float:
    """One row's time over another's, by their names, from the launches in which they took turns."""

    rows = {row.name: row for row in result.rows}
    ratios = pairing_for(result, result.workloads[0]).log_ratios(rows[name], rows[baseline])
    return math.exp(Estimate.of(ratios).mean)
