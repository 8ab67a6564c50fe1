"""Our kernels against ONNX Runtime at its better, untouched or static, at 1 and 2 threads.

`python benchmarks/tvm_corpus.py [NAME ...]` takes about 10 minutes, over the corpus and six other
families. It exits with 1 on a miss.
"""

import statistics
import sys

from tvm.target import codegen

import corpus
import tvm_families
from figures import Figure, at_most, conclude, table
from tvm_race import Race, race

ALSO_DYNAMIC = ("minilm", "ocr-rec")
THREADS = (1, 2)
MEAN, WORST = (0.6, 0.85) if codegen.llvm_get_system_cpu() == "znver5" else (0.7, 1.0)


def measure(name: str, threads: int) -> Race:
    if name in tvm_families.SHAPES:
        return race(tvm_families.path(name), threads, False, shape=tvm_families.SHAPES[name])
    return race(corpus.path(name), threads, name in ALSO_DYNAMIC, **corpus.keywords(name))


def figures(races: dict[str, Race], threads: int) -> list[Figure]:
    suffix, ratios = f", {threads} thread{'s' * (threads > 1)}", [r.static for r in races.values()]
    return [
        at_most(f"geometric mean{suffix}", statistics.geometric_mean(ratios), MEAN),
        at_most(f"worst{suffix}", max(ratios), WORST),
        *(
            at_most(f"{name}, dynamic over static{suffix}", each.dynamic / each.static, 1.25)
            for name, each in races.items()
            if name in ALSO_DYNAMIC
        ),
    ]


def main(names: list[str]) -> None:
    races = {threads: {name: measure(name, threads) for name in names} for threads in THREADS}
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
    main(
        sys.argv[1:] or [name for name in (*corpus.MODELS, *tvm_families.SHAPES) if name != "piper"]
    )
