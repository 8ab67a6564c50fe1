"""How often equal rows are told apart, in simulation through the code that stops and advises.

`python benchmarks/false_verdicts.py` takes about 10 minutes, and needs no quiet machine.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from unittest import mock

import numpy as np

from figures import conclude, table
from shapebench.analysis.advice import recommend
from shapebench.analysis.statistics import Estimate
from shapebench.arrays import Array
from shapebench.config.timing import FEWEST_UNSETTLED
from shapebench.measure.stopping import is_look, rows_to_time
from shapebench.results.document import Build, Launch, Result, Row, Stopped

RUNS = {2: 2000, 3: 2000, 7: 500, 13: 300}
"""By the number of rows, as their pairs are slow to judge."""
NOISE, DRIFT = 0.05, 0.1
"""Of a row's time in a launch: its own, and what all rows share."""
MOST_LAUNCHES = 120

Draw = Callable[[np.random.Generator, int], Array]
NOISES: dict[str, Draw] = {
    "normal": lambda random, count: random.normal(0, NOISE, (count, MOST_LAUNCHES)),
    # Runtimes differ: some are five times as noisy as others.
    "unequal": lambda random, count: random.normal(
        0, NOISE * 5 ** random.uniform(-0.7, 0.3, (count, 1)), (count, MOST_LAUNCHES)
    ),
    # One process in ten is unlucky, and slow throughout.
    "outliers": lambda random, count: (
        random.normal(0, NOISE / 2, (count, MOST_LAUNCHES))
        + random.exponential(4 * NOISE, (count, MOST_LAUNCHES))
        * (random.random((count, MOST_LAUNCHES)) < 0.1)
    ),
}


@dataclass(frozen=True)
class Scenario:
    count: int
    noise: str = "normal"
    slow_original: bool = False
    """It is easily told apart, which leaves a laxer level for the other pairs."""
    budget: int | None = 8
    """As launches of all rows. None is `--launches 6`."""

    def __str__(self) -> str:
        rule = f"time for {self.budget} launches" if self.budget else "--launches 6"
        return f"{self.noise} noise, {'a slow original, ' * self.slow_original}{rule}"


def simulated(number: int, times_ms: Array, stopped: Stopped | None) -> Row:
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
        stopped=stopped,
        launches=[
            Launch(number=n, time_ms=time, warm_up_calls=1, blocks=[])
            for n, time in enumerate(times_ms.tolist())
            if not np.isnan(time)
        ],
    )


def advised(times: Array, stopped: Mapping[int, Stopped | None]) -> Result:
    rows = [simulated(number, own, stopped[number]) for number, own in enumerate(times)]
    found = recommend(rows)
    return Result.model_construct(
        rows=rows, comparisons=found.comparisons, recommendations=found.recommendations
    )


def until_settled(times: Array, budget: int) -> Result:
    """As the engine does, where a row's launch is the unit of time."""
    taken, everyone = np.full_like(times, np.nan), range(len(times))
    wanted, left = list(everyone), budget * len(times)
    early: dict[int, Stopped | None] = dict.fromkeys(everyone, "early")
    for number in range(MOST_LAUNCHES):
        taken[wanted, number], left, last = times[wanted, number], left - len(wanted), wanted
        if is_look(number + 1):
            so_far = advised(taken, early)
            if not (wanted := [int(key) for key in rows_to_time(so_far)]):
                return so_far
        if number + 1 >= FEWEST_UNSETTLED and left < len(last):
            break
    return advised(taken, early | dict.fromkeys(last, "time"))


def share_wrong(scenario: Scenario) -> float:
    runs = RUNS[scenario.count]
    random, wrong = np.random.default_rng([scenario.count, *str(scenario).encode()]), 0
    equal = {str(number) for number in range(scenario.slow_original, scenario.count)}
    # It decides nothing, and would take most of the time.
    with mock.patch.object(Estimate, "launches_needed", return_value=None):
        for _ in range(runs):
            own = NOISES[scenario.noise](random, scenario.count)
            times = np.exp(own + random.normal(0, DRIFT, MOST_LAUNCHES))
            times[0] *= 1 + scenario.slow_original
            if scenario.budget:
                result = until_settled(times, scenario.budget)
            else:
                result = advised(times[:, :6], dict.fromkeys(range(scenario.count)))
            wrong += any(
                c.verdict in ("faster", "slower") and {c.row, c.baseline} <= equal
                for c in result.comparisons
            )
    return wrong / runs


def scenarios(count: int) -> list[Scenario]:
    return [
        *(Scenario(count, noise) for noise in NOISES),
        Scenario(count, slow_original=True),
        Scenario(count, budget=FEWEST_UNSETTLED),
        Scenario(count, "unequal", budget=FEWEST_UNSETTLED),
        Scenario(count, budget=40),
        Scenario(count, "unequal", budget=40),
        Scenario(count, budget=None),
    ]


if __name__ == "__main__":
    every = [each for count in RUNS for each in scenarios(count)]
    with ProcessPoolExecutor() as pool:
        shares = dict(zip(every, pool.map(share_wrong, every), strict=True))
    table(
        (
            "runs with a false verdict",
            *(f"{count} rows, of {runs}" for count, runs in RUNS.items()),
        ),
        (
            (alike[0], *(f"{shares[each]:.1%}" for each in alike))
            for alike in zip(*map(scenarios, RUNS), strict=True)
        ),
    )
    worst = max(share for each, share in shares.items() if each.budget)
    what = "runs with a false verdict under the stopping rule, at worst"
    conclude([(what, f"{worst:.1%}", "at most 5%", worst <= 0.05)])
