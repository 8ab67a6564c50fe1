"""For auto_precision.py, which runs this in an environment of its own.

NNCF calibrates on every fourth sample and validates on all. Its weights get seven bits on a CPU
without VNNI, as ours do.
"""

import os
import sys
from pathlib import Path

os.environ |= {"NNCF_CI": "1", "CI": "true", "ORT_DISABLE_TELEMETRY": "1"}  # No telemetry.

import nncf
import numpy as np
import onnx
import onnxruntime

source, folder, figure, least, out = sys.argv[1:]
samples = [dict(np.load(file)) for file in sorted(Path(folder).glob("*.npz"))]


def outputs(model: onnx.ModelProto, numbers: list[int]) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return [session.run(None, samples[number])[0].ravel() for number in numbers]


def score(got: np.ndarray, want: np.ndarray) -> float:
    if figure == "agreement":
        return float(got.argmax() == want.argmax())
    return float(got @ want / np.linalg.norm(got) / np.linalg.norm(want))


def validate(model: onnx.ModelProto, items: list[int]) -> float:
    pairs = zip(outputs(model, numbers := list(items)), numbers, strict=True)
    return float(np.mean([score(got, exact[number]) for got, number in pairs]))


original, every = onnx.load(source), list(range(len(samples)))
if original.opset_import[0].version < 13:  # Per-channel scales need it.
    original = onnx.version_converter.convert_version(original, 13)
exact, has_vnni = outputs(original, every), "vnni" in Path("/proc/cpuinfo").read_text()
quantized = nncf.quantize_with_accuracy_control(
    original,
    nncf.Dataset(every[::4], samples.__getitem__),
    nncf.Dataset(every, samples.__getitem__),
    validate,
    max_drop=1 - float(least),
    subset_size=len(every[::4]),
    model_type=nncf.ModelType.TRANSFORMER if "input_ids" in samples[0] else None,
    advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(
        overflow_fix=nncf.OverflowFix.DISABLE if has_vnni else nncf.OverflowFix.ENABLE
    ),
    advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
        ranking_subset_size=16, num_ranking_workers=1
    ),
)
onnx.save(quantized, out)
