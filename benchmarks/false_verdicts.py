"""How often equal rows are told apart, in simulation through the code that advises.

`python benchmarks/false_verdicts.py [RUNS]` takes about 2 minutes, and needs no quiet machine.
"""

import sys

import numpy as np

from figures import Figure, conclude
from shapebench.analysis.advice import recommend
from shapebench.results.document import Build, Launch, Row

RUNS = 1000
LAUNCHES = 6
NOISE, DRIFT = 0.05, 0.1
"""Of a row's time in a launch: its own, and what all rows share."""


def simulated(number: int, times_ms: list[float]) -> Row:
    """The original, then a static and a dynamic row for each backend, as in a default run."""
    build: Build = "original" if not number else "static" if number % 2 else "dynamic"
    return Row(
        id=str(number),
        model="m",
        host="h",
        workload="w",
        backend=f"b{(number + 1) // 2}",
        threads=1,
        precision="fp32",
        build=build,
        status="ok",
        metric="mean",
        launches=[
            Launch(number=n, time_ms=time, warm_up_calls=1, blocks=[])
            for n, time in enumerate(times_ms)
        ],
    )


def false_verdicts(count: int, slow_original: bool, runs: int) -> Figure:
    """A slow original is easily told apart, which leaves a laxer level for the other pairs."""
    random, wrong = np.random.default_rng([count, slow_original]), 0
    equal = {str(number) for number in range(slow_original, count)}
    for _ in range(runs):
        times = np.exp(
            random.normal(0, NOISE, (count, LAUNCHES)) + random.normal(0, DRIFT, LAUNCHES)
        )
        times[0] *= 1 + slow_original
        found = recommend([simulated(*each) for each in enumerate(times.tolist())]).comparisons
        wrong += any(
            c.verdict in ("faster", "slower") and {c.row, c.baseline} <= equal for c in found
        )
    rows = f"{count - 1} equal rows and a slow one" if slow_original else f"{count} equal rows"
    share = wrong / runs
    return (
        f"runs with a false verdict, {rows}",
        f"{share:.1%} of {runs}",
        "at most 5%",
        share <= 0.05,
    )


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else RUNS
    conclude([false_verdicts(count, slow, runs) for count in (7, 13) for slow in (False, True)])
