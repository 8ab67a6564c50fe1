"""Every backend and plugin in one table, and two versions of ONNX Runtime side by side.

`python benchmarks/plugins_table.py` writes results/plugins*.json and results/plugins.md, and prints
each figure beside its target. Its three environments are made on first use, beside the corpus;
`--prepare` does only that.
"""

import argparse
import math
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import corpus
from figures import Figure, conclude
from publish import save_small
from shapebench import Result, Row

ROOT = Path(__file__).resolve().parents[1]
MODELS = ("minilm", "resnet50", "ocr-rec", "magika")
OLD = "1.22.0"
# Paths are relative to the corpus, so that the results name no folder of this machine.
BACKENDS = ("onnxruntime", "openvino", "tvm", "iree", "xla", "executorch:python=torch", "coreml")
TIMED_PLUGINS = ("iree", "xla", "executorch")
LIMITS = {"minilm": 1.25, "resnet50": 2}
"""The most that a plugin may take, over static ONNX Runtime."""


def prepare() -> Path:
    """The main environment's Python. PyTorch is kept out of it: coremltools would import it."""
    light = [f"--editable={ROOT / 'plugins' / name}" for name in ("iree", "xla", "coreml")]
    python = corpus.environment(corpus.FOLDER / "plugins", [f"--editable={ROOT}[all]", *light])
    heavy = str(ROOT / "plugins" / "executorch")
    corpus.environment(corpus.FOLDER / "plugins", ["--no-deps", f"--editable={heavy}"])
    corpus.environment(corpus.FOLDER / "torch", ["torch==2.13.0"])
    corpus.environment(corpus.FOLDER / "torch", ["executorch==1.4.1", "onnx-ir"])
    corpus.environment(corpus.FOLDER / f"ort-{OLD}", [f"onnxruntime=={OLD}"])
    return python


def shapebench(python: Path, *arguments: object, cache: str) -> None:
    command = [python, "-m", "shapebench_cli", *map(str, arguments)]
    done = subprocess.run(command, cwd=corpus.FOLDER, env=os.environ | {"SHAPEBENCH_CACHE": cache})
    if done.returncode not in (0, 1):  # A row that fails is reported among the figures.
        done.check_returncode()


def ratio(row: Row, baseline: Row) -> float:
    """Launch by launch, since those of two rows take turns."""
    if not (row.launches and baseline.launches):
        return math.inf
    pairs = zip(row.launches, baseline.launches, strict=True)
    return statistics.geometric_mean(ours.time_ms / theirs.time_ms for ours, theirs in pairs)


def figures(model: str, result: Result) -> Iterator[Figure]:
    rows = {row.backend: row for row in result.rows}
    for name in (text.partition(":")[0] for text in BACKENDS):
        status, wanted = rows[name].status, ("built", "ok") if name == "coreml" else ("ok",)
        yield f"{model} on {name}", status, wanted[0], status in wanted
    for name in TIMED_PLUGINS if model in LIMITS else ():
        found, limit = ratio(rows[name], rows["onnxruntime"]), LIMITS[model]
        yield f"{model}: {name} over onnxruntime", f"{found:.2f}", f"<= {limit}", found <= limit


def main(models: Sequence[str], launches: int, out: Path) -> None:
    python, found, files = prepare(), [], []
    with tempfile.TemporaryDirectory() as cache:  # Empty, so that every build is timed.

        def run(model: str, backends: Sequence[str], file: Path, *more: str) -> Result:
            file.unlink(missing_ok=True)
            flags = [*corpus.flags(model), *(f"--backend={each}" for each in backends), *more]
            flags += ["--no-original", "--no-dynamic", "--threads=1", f"--launches={launches}"]
            shapebench(python, "run", corpus.path(model).name, *flags, "--json", file, cache=cache)
            files.append(file)
            save_small(result := Result.read(file), file)
            return result

        for model in models:
            found += figures(model, run(model, BACKENDS, out / f"plugins-{model}.json"))
        both = ("onnxruntime", f"onnxruntime:python=ort-{OLD}")
        rows = run("minilm", both, out / "plugins-versions.json", "--label=minilm-versions").rows
        versions = sorted(row.version for row in rows if row.status == "ok")
        met = len(set(versions)) == 2 and OLD in versions
        found.append(("onnxruntime versions, both ok", ", ".join(versions), "two", met))
        shapebench(python, "report", *files, "--out", out / "plugins.md", cache=cache)
    conclude(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--launches", type=int, default=3)
    parser.add_argument("--out", type=Path, default=ROOT / "results")
    parser.add_argument("--prepare", action="store_true")
    typed = parser.parse_args()
    if typed.prepare:
        prepare()
    else:
        main(typed.model or MODELS, typed.launches, typed.out.resolve())
