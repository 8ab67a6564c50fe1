"""One model on TVM and on ONNX Runtime, side by side, for the TVM benchmarks."""

import math
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import shapebench
from publish import ratio
from shapebench import Result
from shapebench.results.document import Row


@dataclass(frozen=True)
class Race:
    """TVM's times are ratios to the better of ONNX Runtime's original and static rows.

    They are infinite if it did not run.
    """

    COLUMNS: ClassVar = (
        "ONNX Runtime ms",
        "its build",
        "TVM static",
        "TVM dynamic",
        "build s",
        "outputs",
    )

    theirs_ms: float
    theirs_build: str
    static: float
    dynamic: float
    build_s: float
    status: str

    def cells(self) -> list[str]:
        ratios = [f"{each:.2f}" if each < math.inf else "" for each in (self.static, self.dynamic)]
        return [
            f"{self.theirs_ms:.3g}",
            self.theirs_build,
            *ratios,
            f"{self.build_s:.1f}",
            self.status,
        ]


def rival(result: Result) -> Row:
    """The better of ONNX Runtime's original and static rows."""
    rivals = [row for row in result.rows if row.backend == "onnxruntime" and row.launches]
    rivals = [row for row in rivals if row.build != "dynamic" and row.status != "mismatch"]
    return min(rivals, key=lambda row: ratio(result, row.name, rivals[0].name))


def race(model: Path, threads: int, dynamic: bool, **inputs: Any) -> Race:
    print(f"{model.stem}, threads: {threads}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["SHAPEBENCH_CACHE"] = empty_cache
        result = shapebench.run(
            model,
            backend=["onnxruntime", "tvm"],
            dynamic=dynamic,
            threads=threads,
            launches=3,
            warm_up=0.3,
            **inputs,
        )
    ours = [row for row in result.rows if row.backend == "tvm"]
    theirs = rival(result)
    by_build = {row.build: ratio(result, row.name, theirs.name) for row in ours if row.launches}
    troubles = [f"{row.build} {row.status}" for row in ours if row.status != "ok"]
    troubles += {f"fell back: {row.facts['fallbacks']}" for row in ours if "fallbacks" in row.facts}
    return Race(
        theirs.time_ms or math.nan,
        theirs.build,
        by_build.get("static", math.inf),
        by_build.get("dynamic", math.inf),
        max(row.build_s or 0 for row in ours),
        ", ".join(troubles) or "ok",
    )
