"""Apache TVM's three ways beside our kernels, at one thread. It needs the extra `tvm-tuning`.

`python benchmarks/tvm_schedules.py [NAME ...]` takes about 3 minutes for each model.
"""

import os
import sys
import tempfile

import corpus
import shapebench
from figures import table
from publish import ratio
from tvm_race import rival

BACKENDS = ["tvm:schedule=stock", "tvm:schedule=fused", "tvm:schedule=tuned,tune_time=120", "tvm"]


def cells(name: str) -> list[str]:
    result = shapebench.run(
        corpus.path(name),
        backend=["onnxruntime", *BACKENDS],
        dynamic=False,
        threads=1,
        quick=True,
        **corpus.keywords(name),
    )
    return [
        f"{ratio(result, row.name, rival(result).name):.3g} ({row.build_s:.0f} s)"
        if row.status == "ok"
        else row.status
        for row in result.rows
        if row.backend == "tvm"
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["SHAPEBENCH_CACHE"] = empty_cache
        lines = [[name, *cells(name)] for name in sys.argv[1:] or ["magika", "minilm"]]
    table(["time over ONNX Runtime's (build)", *BACKENDS], lines)
