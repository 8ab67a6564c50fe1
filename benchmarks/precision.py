"""What lower precisions buy and lose, on real sentences and photographs. About 4 minutes."""

import subprocess
from pathlib import Path

import corpus
from publish import ROOT, model, publish

COMMON = ("--threads", 1, "--launches", 4, "-b", "onnxruntime", "-b", "openvino")


def prepare() -> None:
    if not (corpus.FOLDER / "fresh-photographs").exists():
        needs = ["huggingface-hub", "scikit-image", "tokenizers<1"]
        python = corpus.environment(corpus.FOLDER / "samples", needs)
        script = Path(__file__).with_name("precision_samples.py")
        subprocess.run([python, script, corpus.FOLDER], check=True)


if __name__ == "__main__":
    prepare()
    recall = f"{ROOT / 'docs' / 'examples' / 'recall.py'}:recall"
    variant = ("--variant", f"dynq={model('minilm-int8')}", "--check", recall)
    sentences = ("--inputs", "sentences", "--requests", 80, "--precision", "fp16,int8", *variant)
    publish("minilm-precision", "run", model("minilm"), *sentences, *COMMON)
    photographs = (
        "--inputs",
        "photographs",
        "--requests",
        80,
        "--precision",
        "fp16,int8",
        "--no-dynamic",
    )
    publish("resnet50-precision", "run", model("resnet50"), *photographs, *COMMON, "-b", "tvm")
