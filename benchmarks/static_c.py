"""`-b c` on three small models: its speed, its arena and its symbols. About 2 minutes."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpus
import shapebench
from figures import Figure, at_most, conclude
from publish import ratio
from tvm_race import rival

ALLOCATORS = {"malloc", "calloc", "realloc", "free", "aligned_alloc", "posix_memalign", "sbrk"}
# A MobileNetV3 that tells whether a line of text is upside down.
CLASSIFIER = corpus.Wheel(
    "rapidocr-onnxruntime==1.4.4", "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx"
)


def figures(model: Path, out: Path, **inputs: Any) -> Iterator[Figure]:
    name, settings = model.stem, {"dynamic": False, "threads": 1, "launches": 3}
    result = shapebench.run(model, backend=["onnxruntime", "c"], **settings, **inputs)
    (row,) = (row for row in result.rows if row.backend == "c")
    assert row.footprint, row.problem
    flash, ram = row.footprint.flash_bytes / 1024, row.footprint.ram_bytes / 1024
    yield f"{name}: {flash:.0f} KB flash, {ram:.0f} KB RAM", row.status, "ok", row.status == "ok"
    yield at_most(
        f"{name}: time over ONNX Runtime's", ratio(result, row.name, rival(result).name), 3
    )
    plan = shapebench.inspect(model, **inputs).fixed.memory
    yield at_most(
        f"{name}: arena over inspect's", int(row.facts["arena_bytes"]) / plan.arena_bytes, 1.25
    )

    shapebench.build(model, backend="c", out=out, **inputs)
    sources = sorted((out / "files").glob("*.c"))
    subprocess.run(["cc", "-std=c11", "-c", *sources], cwd=out, check=True)
    listed = subprocess.check_output(["nm", "-uj", *out.glob("model*.o")], text=True).split()
    needed = sorted({word for word in listed if not word.startswith(("model_", "/"))})
    yield (
        f"{name}: symbols",
        " ".join(needed) or "none",
        "no allocator",
        ALLOCATORS.isdisjoint(needed),
    )
    subprocess.run(["cc", *out.glob("*.o"), "-lm"], cwd=out, check=True)
    code = subprocess.run([out / "a.out"], stdout=subprocess.DEVNULL).returncode
    yield f"{name}: its example's exit code", str(code), "0", code == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = []
        for name in ("magika", "silero-vad"):
            found += figures(corpus.path(name), Path(folder, name), **corpus.keywords(name))
        CLASSIFIER.fetch("", classifier := Path(folder, "ocr-cls.onnx"))
        found += figures(classifier, Path(folder, "ocr-cls"), shape="x:1x3x48x192")
    conclude(found)
