"""Which dynamic build serves the shapes that no clone does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.summary import summarize
from shapebench.backends.info import BackendInfo
from shapebench.config.bundle import BundleConfig
from shapebench.config.timing import TimingConfig
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import ModelWorkload
from shapebench.experiment.context import RunContext
from shapebench.experiment.problems import NotBuilt, Problem
from shapebench.experiment.rows import BuiltRow, build_rows, plan_rows
from shapebench.files import MB
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.engine import measure
from shapebench.measure.samples import ComparisonGroup, closed_loop
from shapebench.search.bundles.costs import ShapeCost, shape_costs

SURVEY_LAUNCHES = 2
SHORTEST_REPLAY_MS, MOST_LAPS = 500, 50


@dataclass(frozen=True)
class Fallback:
    row: BuiltRow
    costs: Sequence[ShapeCost]
    workload: WorkloadData
    """To judge clones on. For a quick model it repeats the replay, or it would be mostly noise."""


def choose_fallback(
    case: ModelWorkload,
    backends: Sequence[BackendInfo],
    bundle: BundleConfig,
    timing: TimingConfig,
    context: RunContext,
    builder: Builder,
) -> Fallback:
    """The fastest on the whole mix."""
    built, timing = (
        build_rows(plan_rows([case], backends), builder),
        replace(timing, launches=SURVEY_LAUNCHES),
    )
    group = ComparisonGroup(case.workload, closed_loop(case.workload, timing), built)
    (samples,) = measure([group], timing, context.pool, context.progress)
    rows = summarize(samples, context.resources.threads).values()
    if not (right := [row for row in rows if row.time_ms and row.status != "mismatch"]):
        row = next(iter(rows))
        raise NotBuilt(row.name, Problem(row.status, row.problem or "", remedy=row.remedy))
    best = samples.rows[min(right, key=lambda row: row.time_ms or 0).id].row
    if (size := best.require_artifact().size) > bundle.max_bytes:
        cause = f"the fallback alone is {size / MB:.4g} MB, over {bundle.max_size_flag}"
        raise Error(cause, "Allow at least that much.")
    costs = shape_costs(samples, best.id)
    laps = min(MOST_LAPS, math.ceil(SHORTEST_REPLAY_MS / sum(each.total_ms for each in costs)))
    replay = list(samples.driver.replayed or ()) * laps
    return Fallback(best, costs, replace(case.workload, replay=replay))
