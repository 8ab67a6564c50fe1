"""One model on TVM and on ONNX Runtime, side by side, for the TVM benchmarks."""

import math
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import shapebench


@dataclass(frozen=True)
class Race:
    """TVM's times are ratios to that of static ONNX Runtime, and infinite if it did not run."""

    COLUMNS: ClassVar = ("ONNX Runtime ms", "TVM static", "TVM dynamic", "build s", "outputs")

    theirs_ms: float
    static: float
    dynamic: float
    build_s: float
    status: str

    def cells(self) -> list[str]:
        ratios = [
            f"{ratio:.2f}" if ratio < math.inf else "" for ratio in (self.static, self.dynamic)
        ]
        return [f"{self.theirs_ms:.3g}", *ratios, f"{self.build_s:.1f}", self.status]


def race(model: Path, threads: int, dynamic: bool, **inputs: Any) -> Race:
    print(f"{model.stem}, threads: {threads}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["SHAPEBENCH_CACHE"] = empty_cache
        result = shapebench.run(
            model,
            backend=["onnxruntime", "tvm"],
            original=False,
            dynamic=dynamic,
            threads=threads,
            launches=3,
            warm_up=0.3,
            **inputs,
        )
    rows = {(row.backend, row.build): row for row in result.rows}
    theirs, ours = rows["onnxruntime", "static"], [r for r in result.rows if r.backend == "tvm"]
    ratios = {c.row: c.ratio for c in result.comparisons if c.baseline == theirs.id}
    by_build = {row.build: ratios.get(row.id, math.inf) for row in ours}
    troubles = [f"{row.build} {row.status}" for row in ours if row.status != "ok"]
    troubles += {f"fell back: {row.facts['fallbacks']}" for row in ours if "fallbacks" in row.facts}
    return Race(
        theirs.time_ms or math.nan,
        by_build["static"],
        by_build.get("dynamic", math.inf),
        max(row.build_s or 0 for row in ours),
        ", ".join(troubles) or "ok",
    )
