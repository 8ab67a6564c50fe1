"""`--precision auto` beside full int8 and NNCF's accuracy-aware quantization, on fresh samples.

    python benchmarks/auto_precision.py [minilm] [resnet50]

They take about 4 and 8 minutes, and NNCF far longer the first time. TVM is left out, as it
computes convolutions in fp32 whatever the graph says.
"""

import subprocess
import sys
from pathlib import Path

import corpus
from publish import model, publish, ratio

CASES = {"minilm": ("sentences", "cosine", 0.997), "resnet50": ("photographs", "agreement", 0.95)}
BACKENDS = ("onnxruntime", "openvino")
COMMON = (*(word for name in BACKENDS for word in ("-b", name)), "--no-dynamic")


def prepare() -> None:
    if not (corpus.FOLDER / "fresh-photographs").exists():
        needs = ["huggingface-hub", "scikit-image", "tokenizers<1"]
        python = corpus.environment(corpus.FOLDER / "samples", needs)
        script = Path(__file__).with_name("auto_precision_samples.py")
        subprocess.run([python, script, corpus.FOLDER], check=True)


def beside_nncf(name: str, *ours: str) -> None:
    python = corpus.environment(corpus.FOLDER / "nncf", ["nncf", "openvino"])
    script = Path(__file__).with_name("auto_precision_nncf.py")
    arguments = [name, *map(str, CASES[name]), *ours]
    subprocess.run([python, script, *arguments], cwd=corpus.FOLDER, check=True)


def compare(name: str) -> None:
    (samples, figure, least), mixed = CASES[name], f"{name}-auto.onnx"
    (corpus.FOLDER / mixed).unlink(missing_ok=True)
    search = "--inputs", samples, "--precision", "auto", f"--min-{figure}", least
    publish(f"{name}-auto", "run", model(name), *search, *COMMON, "--save-model", mixed)
    variants = "--variant", f"mixed={mixed}"
    fresh = "--inputs", f"fresh-{samples}", "--precision", "int8", "--time", "80s"
    result = publish(f"{name}-auto-fresh", "run", model(name), *fresh, *variants, *COMMON)
    for backend in BACKENDS:
        rows = [row for row in result.rows if row.backend == backend and row.launches]
        times = {row.name: ratio(result, row.name, "onnxruntime original") for row in rows}
        exact = min(times[row.name] for row in rows if not row.lossy)
        saved = {row.variant: exact - times[row.name] for row in rows if row.lossy}
        for row in (row for row in rows if row.quality):
            kept = f"{figure} {getattr(row.quality, figure):.4f} on {row.quality.samples} samples"
            speed = f"{exact / times[row.name]:.2f} times fp32's speed"
            share = f"{saved[row.variant] / saved['int8']:.0%} of what int8 saves"
            print(f"FIGURE {name}, {row.name}: {kept}, {speed}, {share}. Targets: {least}, 50%")
    beside_nncf(name, mixed)


if __name__ == "__main__":
    prepare()
    for chosen in sys.argv[1:] or CASES:
        compare(chosen)
