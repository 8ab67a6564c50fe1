"""For auto_precision.py, which runs this in an environment of its own.

NNCF works in OpenVINO's own format, so its model and ours take turns here, on OpenVINO. It
calibrates on every fourth sample, and validates on all.
Its weights get seven bits on a CPU without VNNI, as ours do.
"""

import os
import sys
import time
from pathlib import Path

os.environ |= {"NNCF_CI": "1", "CI": "true", "OPENVINO_TELEMETRY_OPTOUT": "1"}  # No telemetry.

import nncf
import numpy as np
import openvino

name, folder, figure, least, *ours = sys.argv[1:]
core, ROUNDS, CALLS = openvino.Core(), 30, 8


def read(folder: str) -> list[dict[str, np.ndarray]]:
    return [dict(np.load(file)) for file in sorted(Path(folder).glob("*.npz"))]


def opened(file: str, samples: list[dict[str, np.ndarray]]) -> openvino.Model:
    model, shapes = core.read_model(file), [{n: a.shape for n, a in s.items()} for s in samples]
    if all(each == shapes[0] for each in shapes):
        model.reshape(shapes[0])
    return model


def compiled(model: openvino.Model) -> openvino.CompiledModel:
    return core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def score(got: np.ndarray, want: np.ndarray) -> float:
    if figure == "agreement":
        return float(got.argmax() == want.argmax())
    return float(got.ravel() @ want.ravel() / np.linalg.norm(got) / np.linalg.norm(want))


def quantize(out: str) -> None:
    original = opened(f"{name}.onnx", samples := read(folder))
    run, has_vnni = compiled(original), "vnni" in Path("/proc/cpuinfo").read_text()
    pairs = [(feeds, run(feeds)[0]) for feeds in samples]
    quantized = nncf.quantize_with_accuracy_control(
        original,
        nncf.Dataset(pairs[::4], lambda pair: pair[0]),
        nncf.Dataset(pairs, lambda pair: pair[0]),
        lambda model, some: float(np.mean([score(model(feeds)[0], want) for feeds, want in some])),
        max_drop=1 - float(least),
        subset_size=len(pairs[::4]),
        model_type=nncf.ModelType.TRANSFORMER if "input_ids" in samples[0] else None,
        advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix.DISABLE if has_vnni else nncf.OverflowFix.ENABLE,
            # With SmoothQuant, each layer that it restores to fp32 makes minilm worse.
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=-1),
        ),
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            ranking_subset_size=16, num_ranking_workers=1
        ),
    )
    openvino.save_model(quantized, out, compress_to_fp16=False)


def race(files: dict[str, str]) -> None:
    samples = read(f"fresh-{folder}")
    models = {who: compiled(opened(file, samples)) for who, file in files.items()}
    outputs = {who: [run(feeds)[0] for feeds in samples] for who, run in models.items()}
    times = {who: [] for who in models}
    for number in range(ROUNDS):
        some = np.take(samples, range(number * CALLS, (number + 1) * CALLS), mode="wrap")
        for who, run in models.items():
            time.sleep(0.05)  # The last one's threads stop spinning.
            run(some[0])
            start = time.perf_counter()
            list(map(run, some))
            times[who].append(time.perf_counter() - start)
    for who in list(models)[1:]:
        kept = np.mean([*map(score, outputs[who], outputs["fp32"])])
        speed = np.median(np.divide(times["fp32"], times[who]))
        print(
            f"FIGURE {name}, {who} on OpenVINO: {figure} {kept:.4f}, {speed:.2f} times fp32's speed"
        )


if not Path(theirs := f"{name}-nncf.xml").exists():
    quantize(theirs)
if ours:
    race({"fp32": f"{name}.onnx", "ours": ours[0], "NNCF": theirs})
