"""Honest backends pass on the corpus, and planted faults fail. Nothing here is timed.

`python benchmarks/equivalence.py [NAME ...]` takes about 6 minutes.
"""

import os
import sys

import corpus
import shapebench
from figures import conclude, table
from publish import TEST_BACKENDS
from shapebench.results.wording import outputs

BACKENDS = ("onnxruntime", "openvino", "tvm")
FAULTS = ("scale", "swap", "nan", "stale", "mask")
BLIND = {("minilm-int8", "scale"), ("minilm-int8", "swap")}
"""Within the noise of quantized arithmetic."""


def applies(name: str, fault: str) -> bool:
    return fault != "mask" or any("mask" in each for each in corpus.MODELS[name].shapes)


def main(names: list[str]) -> None:
    sys.path.append(os.environ.setdefault("PYTHONPATH", str(TEST_BACKENDS)))
    lines, wrong, missed = [], [], []
    for name in names:
        faults = {f"faulty:fault={fault}": fault for fault in FAULTS if applies(name, fault)}
        brief = {"quick": True, "launches": 1, "original": False, "warm_up": 0, "threads": 1}
        backends = [*BACKENDS, *faults]
        result = shapebench.run(
            corpus.path(name), backend=backends, **brief, **corpus.keywords(name)
        )
        rows = {faults.get(row.backend_text, row.backend): row for row in result.rows}
        lines.append([name, *(outputs(rows[n]) if n in rows else "" for n in BACKENDS + FAULTS)])
        for key, row in rows.items():
            if key in BACKENDS and row.status != "ok":
                print(f"{name} on {key}: {row.status}: {row.problem}")
                wrong += [row] * (row.status in ("mismatch", "failed"))
            missed += [row] * (
                key in FAULTS and row.status != "mismatch" and (name, key) not in BLIND
            )
    table(["model", *BACKENDS, *FAULTS], lines)
    conclude(
        [
            ("honest rows that fail", str(len(wrong)), "0", not wrong),
            ("planted faults that pass", str(len(missed)), "0", not missed),
        ]
    )


if __name__ == "__main__":
    main(sys.argv[1:] or list(corpus.MODELS))
