"""Six small models of families that the corpus lacks. They have random weights."""

import subprocess
from pathlib import Path

import corpus

FOLDER = corpus.FOLDER / "families"
SHAPES = {
    "vit": "1x3x224x224",
    "swin": "1x3x112x112",
    "whisper": "1x80x1000",
    "wav2vec2": "1x32000",
    "detector": "1x3x320x320",
    "tagger": "1x200x80",
}


def path(name: str) -> Path:
    """They are exported once, with the corpus's PyTorch environment."""
    if not (file := FOLDER / f"{name}.onnx").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        python = corpus.environment(corpus.FOLDER / "exporter", corpus.EXPORTER)
        script = Path(__file__).with_name("tvm_families_export.py")
        subprocess.run([python, "-W", "ignore", script, FOLDER], check=True)
    return file
