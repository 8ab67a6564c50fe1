"""Make exports for coverage.py, each into FOLDER/RECIPE: coverage_export.py FOLDER RECIPE ...

Each exporter runs with its defaults. Libraries are imported where they are used, because GenAI's
builder and Optimum need different versions of Transformers, and so different environments.
"""

import os
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

import numpy as np

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

LAYERS = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4}
LAYERS |= {"intermediate_size": 128}
TEXT = LAYERS | {"vocab_size": 1000, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
STAGES = {"depths": [1, 1, 1, 1], "hidden_sizes": [16, 32, 40, 64]}
ARCHITECTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "mobilenet": ("MobileNetV2ForImageClassification", {"depth_multiplier": 0.35}),
    "convnext": ("ConvNextV2ForImageClassification", STAGES),
    "regnet": ("RegNetForImageClassification", STAGES | {"groups_width": 8}),
    "swin": (
        "SwinForImageClassification",
        {"embed_dim": 24, "depths": [2, 2], "num_heads": [2, 4]},
    ),
    "segformer": ("SegformerForSemanticSegmentation", STAGES | {"decoder_hidden_size": 32}),
    "yolos": ("YolosForObjectDetection", LAYERS | {"image_size": [128, 128]}),
    "vit": ("ViTForImageClassification", LAYERS),
    "clip": ("CLIPModel", {"text_config": TEXT, "vision_config": LAYERS}),
    "wav2vec2": ("Wav2Vec2ForCTC", LAYERS | {"conv_dim": [32] * 7}),
    "ast": ("ASTForAudioClassification", LAYERS | {"max_length": 128}),
    "deberta": (
        "DebertaV2ForTokenClassification",
        TEXT | {"relative_attention": True, "position_buckets": 32, "pos_att_type": ["p2c", "c2p"]},
    ),
    "modernbert": ("ModernBertForMaskedLM", TEXT | {"reference_compile": False}),
    "roberta": ("RobertaForQuestionAnswering", TEXT),
    "qwen": ("Qwen2ForCausalLM", TEXT | {"num_key_value_heads": 2}),
    "neox": ("GPTNeoXForCausalLM", TEXT),
    "opt": ("OPTForCausalLM", TEXT | {"ffn_dim": 128, "word_embed_proj_dim": 64}),
    "bloom": ("BloomForCausalLM", {"vocab_size": 1000, "hidden_size": 64, "n_head": 4}),
    "mistral": ("MistralForCausalLM", TEXT | {"num_key_value_heads": 1, "sliding_window": 16}),
    "t5": (
        "T5ForConditionalGeneration",
        {
            "vocab_size": 1000,
            "d_model": 64,
            "d_kv": 16,
            "d_ff": 128,
            "num_layers": 2,
            "num_heads": 4,
        },
    ),
}
"""Transformers' classes, with what makes them small. Their weights are seeded and random."""


def untrained(architecture: str) -> Any:
    import torch
    import transformers

    name, sizes = ARCHITECTURES[architecture]
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**sizes))
    # With the statistics that batch norms start with, the signal dies within a few layers.
    if norms := [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1.0
        model.train()(torch.randn(4, 3, 128, 128))
    return model.eval()


def optimum(repository: str, task: str, out: Path, **options: str) -> None:
    from optimum.exporters.onnx import main_export

    main_export(repository, out, task, do_validation=False, **options)


def optimum_untrained(architecture: str, task: str, out: Path) -> None:
    from optimum.exporters.onnx import onnx_export_from_model

    onnx_export_from_model(untrained(architecture), out, task=task, do_validation=False)


def dynamo(architecture: str, out: Path) -> None:
    import torch

    model, free = untrained(architecture), torch.export.Dim.DYNAMIC
    if model.main_input_name == "input_ids":
        ids = torch.arange(3, 19).reshape(2, 8)
        inputs, axes = (
            {"input_ids": ids, "attention_mask": torch.ones_like(ids)},
            {0: free, 1: free},
        )
    else:
        inputs, axes = {"pixel_values": torch.rand(2, 3, 224, 224)}, {0: free}
    shapes = dict.fromkeys(inputs, axes)
    torch.onnx.export(model, (), out / "model.onnx", kwargs=inputs, dynamic_shapes=shapes)


def genai(precision: str, out: Path) -> None:
    flags = ["-m", SMOLLM, "-o", out, "-p", precision, "-e", "cpu", "-c", out.with_name("hub")]
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    subprocess.run([*builder, *flags, "--extra_options", "hf_token=false"], check=True)


def quantized_dynamically(out: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(made("reranker", out.parent) / "model.onnx", out / "model.onnx")


def quantized_statically(out: Path) -> None:
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    images = iter(np.random.default_rng(0).standard_normal((4, 1, 3, 224, 224), np.float32))

    class Images(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({"pixel_values": image} for image in images), None)

    quantize_static(made("regnet", out.parent) / "model.onnx", out / "model.onnx", Images())


def quantized_to_4_bits(out: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(str(made("qwen", out.parent) / "model.onnx"))
    quantizer.process()
    quantizer.model.save_model_to_file(str(out / "model.onnx"))


def scikit_learn(recipe: str, out: Path) -> None:
    """Fitted on the data that ships in scikit-learn, or on its own docstrings."""
    from skl2onnx import to_onnx
    from sklearn import cluster, datasets, decomposition, ensemble, linear_model, svm
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    wine = datasets.load_wine()
    x, y, options = wine.data.astype(np.float32), wine.target, None
    if recipe == "logistic":
        steps = [StandardScaler(), linear_model.LogisticRegression()]
    elif recipe == "forest":
        steps, y = [ensemble.RandomForestClassifier(random_state=0)], wine.target_names[y]
    elif recipe == "svm":
        steps = [StandardScaler(), svm.SVC()]
    elif recipe == "kmeans":
        steps = [decomposition.PCA(4), cluster.KMeans(3, random_state=0)]
    elif recipe == "columns":
        frame = datasets.load_wine(as_frame=True).data
        x = frame[["alcohol", "hue"]].astype(np.float32)
        x = x.assign(cultivar=wine.target_names[y]).astype({"cultivar": object})
        y = frame["proline"]
        parts = (StandardScaler(), ["alcohol", "hue"]), (OneHotEncoder(), ["cultivar"])
        steps = [
            make_column_transformer(*parts),
            ensemble.GradientBoostingRegressor(random_state=0),
        ]
    else:
        texts = [
            (getattr(module, name).__doc__.splitlines()[0], label)
            for label, module in enumerate([cluster, ensemble, linear_model])
            for name in module.__all__
        ]
        x, y = np.array([text for text, _ in texts]), [label for _, label in texts]
        steps = [TfidfVectorizer(), linear_model.LogisticRegression()]
        # By default ONNX Runtime needs the locale en_US.UTF-8, which containers seldom have.
        options = {TfidfVectorizer: {"locale": "C"}}
    model = to_onnx(make_pipeline(*steps).fit(x, y), x[:1], options=options)
    (out / "model.onnx").write_bytes(model.SerializeToString())


def boosted(library: str, out: Path) -> None:
    import onnxmltools
    from lightgbm import LGBMClassifier
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn.datasets import load_wine
    from xgboost import XGBClassifier

    x, y = load_wine(return_X_y=True)
    trees = {"lightgbm": LGBMClassifier, "xgboost": XGBClassifier}[library](n_jobs=1).fit(x, y)
    convert = getattr(onnxmltools, f"convert_{library}")
    model = convert(trees, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
    (out / "model.onnx").write_bytes(model.SerializeToString())


TASKS = {
    "mobilenet": "image-classification",
    "regnet": "image-classification",
    "swin": "image-classification",
    "segformer": "semantic-segmentation",
    "yolos": "object-detection",
    "clip": "zero-shot-image-classification",
    "wav2vec2": "automatic-speech-recognition",
    "ast": "audio-classification",
    "deberta": "token-classification",
    "modernbert": "fill-mask",
    "qwen": "text-generation-with-past",
    "t5": "text2text-generation-with-past",
}
PIPELINES = ("logistic", "forest", "svm", "kmeans", "columns", "tfidf")
RECIPES: dict[str, Callable[[Path], None]] = {
    **{name: partial(optimum_untrained, name, task) for name, task in TASKS.items()},
    **{name: partial(dynamo, name) for name in ("convnext", "vit", "roberta")},
    **{name: partial(scikit_learn, name) for name in PIPELINES},
    **{name: partial(boosted, name) for name in ("lightgbm", "xgboost")},
    **{f"smollm-{precision}": partial(genai, precision) for precision in ("fp32", "int4")},
    **{
        name: partial(optimum_untrained, name, "text-generation-with-past")
        for name in ("neox", "opt", "bloom", "mistral")
    },
    "smollm": partial(optimum, SMOLLM, "text-generation-with-past"),
    "distilgpt2": partial(optimum, "distilbert/distilgpt2", "text-generation-with-past"),
    "t5-small": partial(optimum, "google-t5/t5-small", "text2text-generation-with-past"),
    "whisper": partial(optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "dinov2": partial(optimum, "facebook/dinov2-small", "feature-extraction"),
    "reranker": partial(optimum, "cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification"),
    "minilm-o2": partial(
        optimum, MINILM, "feature-extraction", optimize="O2", library_name="transformers"
    ),
    "reranker-int8": quantized_dynamically,
    "regnet-qdq": quantized_statically,
    "qwen-int4": quantized_to_4_bits,
}


def made(recipe: str, folder: Path) -> Path:
    if not (out := folder / recipe).exists():
        shutil.rmtree(draft := folder / f"{recipe}.partial", ignore_errors=True)
        draft.mkdir()
        RECIPES[recipe](draft)
        draft.rename(out)
    return out


def main(folder: str, *recipes: str) -> None:
    failed = []
    for recipe in recipes:
        try:
            made(recipe, Path(folder))
        except Exception:  # The others are still worth making: starting again takes long.
            traceback.print_exc()
            failed.append(recipe)
    sys.exit(f"could not export {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
