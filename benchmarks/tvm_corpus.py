"""TVM against ONNX Runtime at its better, untouched or static, on the corpus at 1 and 2 threads.

`python benchmarks/tvm_corpus.py [NAME ...]` takes about 8 minutes. It exits with 1 on a miss.
"""

import statistics
import sys

import corpus
from figures import Figure, conclude, table
from tvm_race import Race, race

QUANTIZED = "minilm-int8"
ALSO_DYNAMIC = ("minilm", "ocr-rec")
THREADS = (1, 2)


def at_most(what: str, value: float, limit: float) -> Figure:
    return what, f"{value:.2f}", f"at most {limit}", value <= limit


def figures(races: dict[str, Race], threads: int) -> list[Figure]:
    suffix = f", {threads} thread{'s' * (threads > 1)}"
    found = []
    if ratios := [each.static for name, each in races.items() if name != QUANTIZED]:
        found.append(
            at_most(f"fp32, geometric mean{suffix}", statistics.geometric_mean(ratios), 0.8)
        )
        found.append(at_most(f"fp32, worst{suffix}", max(ratios), 1.15))
    for name, each in races.items():
        if name == QUANTIZED:
            found.append(at_most(name + suffix, each.static, 1.5))
        if name in ALSO_DYNAMIC:
            found.append(
                at_most(f"{name}, dynamic over static{suffix}", each.dynamic / each.static, 1.25)
            )
    return found


def main(names: list[str]) -> None:
    races = {
        threads: {
            name: race(corpus.path(name), threads, name in ALSO_DYNAMIC, **corpus.keywords(name))
            for name in names
        }
        for threads in THREADS
    }
    every = [(name, threads, races[threads][name]) for name in names for threads in THREADS]
    table(
        ["model", "threads", *Race.COLUMNS], [[name, n, *each.cells()] for name, n, each in every]
    )
    passed = sum(each.status == "ok" for *_, each in every)
    conclude(
        [
            ("runs that pass", str(passed), str(len(every)), passed == len(every)),
            *(figure for threads in THREADS for figure in figures(races[threads], threads)),
            at_most("longest build, seconds", max(each.build_s for *_, each in every), 30),
        ]
    )


if __name__ == "__main__":
    main(sys.argv[1:] or [name for name in corpus.MODELS if name != "piper"])
