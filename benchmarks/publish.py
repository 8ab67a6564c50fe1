"""Running the command as a user does, and keeping its result in results/.

Run by itself, it writes results/schema.json.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import corpus
from shapebench import Result
from shapebench.analysis.ratios import Pairing
from shapebench.analysis.statistics import Estimate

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
    """Write results/NAME.md, and results/NAME.json without raw samples. The result has them."""
    with tempfile.TemporaryDirectory() as folder:
        whole, empty = Path(folder, "result.json"), Path(folder, "cache")  # Every build is timed.
        shapebench(*arguments, "--json", whole, SHAPEBENCH_CACHE=str(empty), **keywords)
        result = Result.read(whole)
        shapebench("report", whole, "--out", RESULTS / f"{name}.md")
    save_small(result, RESULTS / f"{name}.json")
    return result


def save_small(result: Result, file: Path) -> None:
    """Still a result, with each launch's time. A profile's tables are in the Markdown."""
    document = result.model_dump(mode="json")
    for row in document["rows"]:
        row.update(samples=[], profile=None)
        for launch in row["launches"]:
            launch["blocks"] = []
    save_json(document, file)


def save_json(document: dict[str, object], file: Path) -> None:
    """A line for each row, comparison or definition."""

    def spelt(value: object, depth: int) -> str:
        if not (depth and value and isinstance(value, dict | list)):
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        if isinstance(value, list):
            return "[\n" + ",\n".join(spelt(item, depth - 1) for item in value) + "\n]"
        pairs = (f"{json.dumps(key)}:{spelt(item, depth - 1)}" for key, item in value.items())
        return "{\n" + ",\n".join(pairs) + "\n}"

    file.write_text(spelt(document, 2) + "\n", encoding="utf-8")


def ratio(result: Result, name: str, baseline: str) -> float:
    """One row's time over another's, by their names, from the launches in which they took turns."""

    rows = {row.name: row for row in result.rows}
    ratios = Pairing.among(result.rows).log_ratios(rows[name], rows[baseline])
    return math.exp(Estimate.of(ratios).mean)


if __name__ == "__main__":
    save_json(Result.model_json_schema(), RESULTS / "schema.json")
