"""TVM against ONNX Runtime's better row on models that its schedules were not written for.

`python benchmarks/tvm_families.py [NAME ...]` takes about 3 minutes. The models are small, have
random weights, and are exported once with the corpus's PyTorch environment.
"""

import subprocess
import sys
from pathlib import Path

import corpus
from figures import table
from tvm_race import Race, race

FOLDER = corpus.FOLDER / "families"
SHAPES = {
    "vit": "1x3x224x224",
    "swin": "1x3x112x112",
    "whisper": "1x80x1000",
    "wav2vec2": "1x32000",
    "detector": "1x3x320x320",
    "tagger": "1x200x80",
}


def main(names: list[str]) -> None:
    if not all((FOLDER / f"{name}.onnx").exists() for name in names):
        FOLDER.mkdir(parents=True, exist_ok=True)
        python = corpus.environment(corpus.FOLDER / "exporter", corpus.EXPORTER)
        script = Path(__file__).with_name("tvm_families_export.py")
        subprocess.run([python, "-W", "ignore", script, FOLDER], check=True)
    races = {name: race(FOLDER / f"{name}.onnx", 1, True, shape=[SHAPES[name]]) for name in names}
    table(["model", *Race.COLUMNS], [[name, *each.cells()] for name, each in races.items()])
    sys.exit(any(each.status != "ok" for each in races.values()))


if __name__ == "__main__":
    main(sys.argv[1:] or list(SHAPES))
