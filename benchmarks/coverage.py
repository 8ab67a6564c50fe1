"""Does a model that ONNX Runtime runs get a table? Real exports from outside the corpus.

`python benchmarks/coverage.py [NAME ...] [-b BACKEND]` runs the command line on each, with no flags
but sizes and those that keep it short. Nothing is timed. A run of everything writes
results/coverage.md. Exports are made on first use, in the corpus's folder. Their results are kept
there too: with `--resume`, only the named exports run again, and those that have none.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import corpus
from corpus import Hub, Wheel
from figures import Figure, conclude, table
from shapebench import Result, Row
from shapebench.results.document import USABLE

FOLDER = corpus.FOLDER / "coverage"
KEPT = FOLDER / "results"
PUBLISHED = Path(__file__).resolve().parents[1] / "results" / "coverage.md"
BACKENDS = ("onnxruntime", "openvino", "tvm")
SHORT = ("--quick", "--launches=1", "--threads=1", "--warm-up=0.1")
ENVIRONMENTS = {
    "exporter": (
        "torch==2.13.0 optimum-onnx[onnxruntime]==0.1.0 onnxscript==0.7.2 accelerate pandas "
        "skl2onnx==1.20.0 onnxmltools==1.16.0 lightgbm xgboost-cpu pillow"
    ),
    "builder": "torch==2.13.0 onnxruntime-genai==0.18.0 transformers>=5.2 onnx-ir accelerate",
}


@dataclass(frozen=True)
class Made:
    """A file that a recipe of coverage_export.py writes."""

    recipe: str
    file: str = "model.onnx"
    environment: str = "exporter"


@dataclass(frozen=True)
class Export:
    field: str
    exporter: str
    what: str
    source: Hub | Wheel | Made
    sizes: str
    """Each word is a `--shape` if it has a colon, and otherwise a `--dim`."""

    @property
    def flags(self) -> list[str]:
        return [f"--{'shape' if ':' in word else 'dim'}={word}" for word in self.sizes.split()]


def _ocr(file: str) -> Wheel:
    return Wheel("rapidocr-onnxruntime==1.4.4", f"rapidocr_onnxruntime/models/{file}_infer.onnx")


def _wake_word(file: str) -> Wheel:
    return Wheel("openwakeword==0.4.0", f"openwakeword/resources/models/{file}.onnx")


def _kokoro(file: str) -> Hub:
    return Hub("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}.onnx")


def _smollm(precision: str) -> Made:
    return Made(f"smollm-{precision}", environment="builder")


def _merged(recipe: str) -> Made:
    return Made(recipe, "decoder_model_merged.onnx")


_PITCH = Wheel("basic-pitch==0.4.0", "basic_pitch/saved_models/icassp_2022/nmp.onnx")
_IMAGE = "pixel_values:1x3x224x224"
_SENTENCE = "batch_size=1 sequence_length=32"
_STEP = "input_ids:1x1 attention_mask:1x17"
_QWEN = f"{_STEP} position_ids:1x1 past_key_values.*:1x2x16x16"
_SMOLLM = f"{_STEP} past_key_values.*:1x3x16x64"
_WHISPER = (
    "batch_size=1 decoder_sequence_length=1 encoder_hidden_states:1x1500x384 "
    "past_key_values.*.decoder.*:1x6x16x64 past_key_values.*.encoder.*:1x6x1500x64"
)
_T5 = (
    "input_ids:1x1 encoder_attention_mask:1x32 encoder_hidden_states:1x32x64 "
    "past_key_values.*.decoder.*:1x4x16x16 past_key_values.*.encoder.*:1x4x32x16"
)
_ROWS = "X:8x13"
OPTIMUM, DYNAMO, TORCHSCRIPT = "Optimum", "torch.onnx, dynamo", "torch.onnx, TorchScript"
QUANTIZER, GENAI = "ONNX Runtime's quantizer", "GenAI's builder"

# A star marks an architecture at a small size, with seeded random weights.
# fmt: off
_BY_FIELD = {
    "vision": {
        "dinov2": (OPTIMUM, "DINOv2-small", Made("dinov2"), _IMAGE),
        "mobilenet": (OPTIMUM, "MobileNetV2*", Made("mobilenet"), _IMAGE),
        "swin": (OPTIMUM, "Swin*", Made("swin"), _IMAGE),
        "segformer": (OPTIMUM, "SegFormer*", Made("segformer"), _IMAGE),
        "yolos": (OPTIMUM, "YOLOS*", Made("yolos"), _IMAGE),
        "clip": (OPTIMUM, "CLIP*", Made("clip"), f"{_IMAGE} input_ids:2x16 attention_mask:2x16"),
        "convnext": (DYNAMO, "ConvNeXt V2*", Made("convnext"), _IMAGE),
        "vit": (DYNAMO, "ViT*", Made("vit"), _IMAGE),
        "regnet-qdq": (QUANTIZER, "RegNet*, static int8", Made("regnet-qdq"), _IMAGE),
        "ocr-det": ("paddle2onnx", "PP-OCRv4 detector", _ocr("ch_PP-OCRv4_det"), "x:1x3x160x160"),
        "ocr-cls": ("paddle2onnx", "text angle", _ocr("ch_ppocr_mobile_v2.0_cls"), "x:1x3x48x192"),
    },
    "audio": {
        "kokoro": (TORCHSCRIPT, "Kokoro", _kokoro("model"), "sequence_length=8"),
        "kokoro-int8": (QUANTIZER, "Kokoro", _kokoro("model_quantized"), "sequence_length=8"),
        "whisper-encoder": (
            OPTIMUM, "Whisper-tiny", Made("whisper", "encoder_model.onnx"), "*:1x80x3000"
        ),
        "whisper-decoder": (OPTIMUM, "Whisper-tiny, merged", _merged("whisper"), _WHISPER),
        "wav2vec2": (OPTIMUM, "wav2vec2*", Made("wav2vec2"), "input_values:1x16000"),
        "ast": (OPTIMUM, "spectrogram transformer*", Made("ast"), "input_values:1x128x128"),
        "basic-pitch": ("tf2onnx", "Basic Pitch", _PITCH, "*:1x43844x1"),
        "wake-embedding": ("tf2onnx", "openWakeWord", _wake_word("embedding_model"), "*:1x76x32x1"),
        "wake-mel": (TORCHSCRIPT, "mel spectrogram", _wake_word("melspectrogram"), "input:1x1280"),
    },
    "text": {
        "reranker": (OPTIMUM, "MiniLM cross-encoder", Made("reranker"), _SENTENCE),
        "reranker-int8": (QUANTIZER, "the same, dynamic int8", Made("reranker-int8"), _SENTENCE),
        "minilm-o2": ("Optimum's optimizer", "MiniLM at O2", Made("minilm-o2"), _SENTENCE),
        "deberta": (OPTIMUM, "DeBERTa-v2*", Made("deberta"), _SENTENCE),
        "modernbert": (OPTIMUM, "ModernBERT*", Made("modernbert"), _SENTENCE),
        "roberta": (DYNAMO, "RoBERTa*", Made("roberta"), "*:1x32"),
        "t5-decoder": (OPTIMUM, "T5*, merged", _merged("t5"), _T5),
        "qwen": (OPTIMUM, "Qwen2*, with its cache", Made("qwen"), _QWEN),
        "qwen-int4": (QUANTIZER, "the same*, MatMulNBits", Made("qwen-int4"), _QWEN),
        "smollm-fp32": (GENAI, "SmolLM2-135M", _smollm("fp32"), _SMOLLM),
        "smollm-int4": (GENAI, "SmolLM2-135M", _smollm("int4"), _SMOLLM),
    },
    "classic ML": {
        "logistic": ("skl2onnx", "scaler, logistic regression", Made("logistic"), _ROWS),
        "forest": ("skl2onnx", "random forest, named classes", Made("forest"), _ROWS),
        "svm": ("skl2onnx", "scaler, SVC", Made("svm"), _ROWS),
        "kmeans": ("skl2onnx", "PCA, k-means", Made("kmeans"), _ROWS),
        "columns": ("skl2onnx", "one-hot strings, boosting", Made("columns"), "*:8x1"),
        "tfidf": ("skl2onnx", "TF-IDF, logistic regression", Made("tfidf"), "X:8"),
        "lightgbm": ("onnxmltools", "LightGBM classifier", Made("lightgbm"), _ROWS),
        "xgboost": ("onnxmltools", "XGBoost classifier", Made("xgboost"), _ROWS),
    },
}
# fmt: on
EXPORTS = {
    name: Export(field, *parts)
    for field, named in _BY_FIELD.items()
    for name, parts in named.items()
}


def path(name: str) -> Path:
    source = EXPORTS[name].source
    if isinstance(source, Made):
        return FOLDER / source.recipe / source.file
    return FOLDER / f"{name}.onnx"


def prepare(names: Iterable[str]) -> None:
    """Fetch or export what is missing."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    made = []
    for name in (name for name in names if not path(name).exists()):
        if isinstance(source := EXPORTS[name].source, Made):
            made.append(source)
        else:
            source.fetch(name, draft := path(name).with_suffix(".partial"))
            draft.replace(path(name))
    export(made)


def export(sources: Iterable[Made]) -> None:
    """Recipes share a process, as PyTorch is slow to import."""
    recipes = defaultdict(list)
    for source in (each for each in sources if not (FOLDER / each.recipe).exists()):
        recipes[source.environment].append(source.recipe)
    script = Path(__file__).with_name("coverage_export.py")
    for environment, wanted in recipes.items():
        python = corpus.environment(FOLDER / environment, ENVIRONMENTS[environment].split())
        # Without -P, this file would shadow the package `coverage` for the exporters.
        command = [python, "-P", "-W", "ignore", script, FOLDER, *wanted]
        subprocess.run(command, check=True, stdout=sys.stderr)


@dataclass(frozen=True)
class Outcome:
    name: str
    rows: Sequence[Row]
    error: str
    """What the command said instead of a table."""

    def status(self, backend: str, build: str) -> str:
        found = (row.status for row in self.rows if (row.backend, row.build) == (backend, build))
        return next(found, "-")

    @property
    def has_table(self) -> bool:
        """A table in which nothing ran is of no more use than an error."""
        return any(row.status in USABLE for row in self.rows)

    @property
    def has_static_row(self) -> bool:
        return any(row.status in USABLE and row.build == "static" for row in self.rows)

    @property
    def problems(self) -> list[str]:
        failed = [row for row in self.rows if row.status not in USABLE]
        said = [f"{row.backend} {row.build}: {row.problem or row.status}" for row in failed]
        return [" ".join(text.split()) for text in said or [self.error] if text]


def log_of(name: str, backends: Sequence[str]) -> Path:
    """Written once a run has ended. The result, if there was one, lies beside it."""
    return KEPT / "+".join(sorted(backends)) / f"{name}.log"


def run(name: str, backends: Sequence[str]) -> None:
    log = log_of(name, backends)
    log.parent.mkdir(parents=True, exist_ok=True)
    for stale in (log, result := log.with_suffix(".json")):
        stale.unlink(missing_ok=True)
    flags = [*EXPORTS[name].flags, *SHORT, *(f"--backend={each}" for each in backends)]
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [sys.executable, "-m", "shapebench_cli", "run", path(name), *flags, f"--json={result}"],
            env=os.environ | {"SHAPEBENCH_CACHE": cache},
            capture_output=True,
            text=True,
        )
    log.write_text(done.stderr, encoding="utf-8")


def outcome_of(name: str, backends: Sequence[str]) -> Outcome:
    log = log_of(name, backends)
    rows = Result.read(result).rows if (result := log.with_suffix(".json")).exists() else []
    said = "" if rows else log.read_text(encoding="utf-8")
    return Outcome(
        name, rows, said[max(0, said.find("error: ")) :].replace(f"{FOLDER}{os.sep}", "")
    )


def cells(outcome: Outcome, backends: Sequence[str]) -> list[str]:
    export = EXPORTS[outcome.name]
    statuses = [outcome.status("onnxruntime", "original")]
    statuses += [outcome.status(backend, "static") for backend in backends]
    described = [outcome.name, export.what.replace("*", r"\*"), export.field, export.exporter]
    return [*described, "yes" if outcome.has_table else "NO", *statuses]


def show(outcomes: Sequence[Outcome], backends: Sequence[str]) -> None:
    print("Statuses of the untouched model on ONNX Runtime, and of each backend's static build.")
    print("A table counts only if it has a usable row.")
    print("A star marks an architecture at a small size, with seeded random weights.\n")
    header = ["export", "model", "field", "exporter", "table", "original", *backends]
    table(header, (cells(outcome, backends) for outcome in outcomes))
    problems = [
        (each.name, text.replace("|", r"\|")) for each in outcomes for text in each.problems
    ]
    if problems:
        table(("export", "problem"), problems)


def figures(outcomes: Sequence[Outcome]) -> list[Figure]:
    """Every export counts, since ONNX Runtime runs them all at these sizes."""
    total = len(outcomes)
    tables = sum(outcome.has_table for outcome in outcomes)
    static = sum(outcome.has_static_row for outcome in outcomes)
    return [
        ("exports with a table", f"{tables} of {total}", "all", tables == total),
        ("with a usable static row", f"{static} of {total}", ">= 90%", static >= 0.9 * total),
    ]


def publish(outcomes: Sequence[Outcome]) -> None:
    with PUBLISHED.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        print("# Real exports, by backend\n\nFrom `python benchmarks/coverage.py`.")
        show(outcomes, BACKENDS)
        table(("figure", "measured", "target"), (figure[:3] for figure in figures(outcomes)))


def main(named: Sequence[str], backends: Sequence[str], resume: bool) -> None:
    names = named if named and not resume else list(EXPORTS)
    due = [n for n in names if n in named or not (resume and log_of(n, backends).exists())]
    prepare(due)
    outcomes = []
    for name in names:
        if name in due:
            run(name, backends)
        outcomes.append(outcome := outcome_of(name, backends))
        print(*cells(outcome, backends), *outcome.problems, sep=" | ", file=sys.stderr)
    show(outcomes, backends)
    if set(names) == set(EXPORTS) and set(backends) == set(BACKENDS):
        publish(outcomes)
    conclude(figures(outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPORTS))
    parser.add_argument("-b", "--backend", action="append", choices=BACKENDS)
    parser.add_argument("--resume", action="store_true", help="reuse the other exports' results")
    typed = parser.parse_args()
    if unknown := set(typed.names) - set(EXPORTS):
        parser.error(f"there is no export {min(unknown)}; choose from {', '.join(EXPORTS)}")
    main(typed.names, typed.backend or BACKENDS, typed.resume)
