"""Does a mix's ratio depend on --requests? 60 against 480, over 60 widths.

`python benchmarks/settled_mix.py [NAME ...]` takes about 3 minutes. It exits with 1 on a miss.
"""

import os
import sys
from typing import Any

import corpus
import shapebench
from figures import Figure, conclude, table
from publish import TEST_BACKENDS, ratio
from shapebench.results.wording import figure

REQUESTS = (60, 480)
STEADY = "faulty:delay_ms=2"
"""The test backend: ONNX Runtime, with waits of one's choice."""
DEAR = f"{STEADY},first_sight_ms=12"


def cases() -> dict[str, dict[str, Any]]:
    """The ratio is of the second backend's time to the first one's."""
    planted = {"model": "sample:encoder", "dim": "seq=1..60"}
    return {
        "ocr-rec": {
            "model": corpus.path("ocr-rec"),
            "shape": "x:1x3x48x261..320",
            "backend": ["onnxruntime", "openvino"],
        },
        "dear-first-sights": planted | {"backend": [STEADY, DEAR]},
        "keeps-30-shapes": planted | {"backend": [STEADY, f"{DEAR},kept_shapes=30"]},
    }


def measured(keywords: dict[str, Any], requests: int) -> tuple[float, list[str]]:
    result = shapebench.run(**keywords, requests=requests, launches=3, threads=1, original=False)
    base, row = result.rows
    assert row.sights and base.time_ms, [each.problem for each in result.rows]
    times = (base.time_ms, row.time_ms, row.sights.first_ms)
    return ratio(result, row.name, base.name), list(map(figure, times))


def main(names: list[str]) -> None:
    sys.path.append(str(TEST_BACKENDS))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.getenv("PYTHONPATH"), str(TEST_BACKENDS)])
    )
    lines, figures = [], list[Figure]()
    for name in names:
        runs = {requests: measured(cases()[name], requests) for requests in REQUESTS}
        lines += [[name, n, *times, f"{found:.2f}"] for n, (found, times) in runs.items()]
        least, most = sorted(found for found, _ in runs.values())
        apart = most / least - 1
        figures.append(
            (f"{name}: the ratios differ by", f"{apart:.0%}", "at most 20%", apart <= 0.2)
        )
    table(["mix", "requests", "baseline ms", "ms", "first sight ms", "ratio"], lines)
    conclude(figures)


if __name__ == "__main__":
    main(sys.argv[1:] or list(cases()))
