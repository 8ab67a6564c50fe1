"""What the engine is given, and what it returns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shapebench.arrays import Array
from shapebench.check.checker import CheckResult
from shapebench.config.timing import TimingConfig
from shapebench.experiment.problems import Problem
from shapebench.experiment.rows import BuiltRow
from shapebench.inputs.workload import WorkloadData
from shapebench.metrics import MetricName
from shapebench.results.document import Block, Stopped
from shapebench.workers.drivers.closed_loop import Repeat, Replay
from shapebench.workers.drivers.driver import Driver, Served
from shapebench.workers.drivers.paced import Paced
from shapebench.workers.drivers.sampled import SAMPLE_BLOCKS, SampledReplay
from shapebench.workers.drivers.sequence import Steps
from shapebench.workers.messages import Loaded, Usage, WarmedUp

FEWEST_ARRIVALS, MOST_ARRIVALS = 5, 30_000
"""In a launch."""


@dataclass(frozen=True)
class ComparisonGroup:
    """Rows that are compared with one another, because they take turns under one load."""

    workload: WorkloadData
    driver: Driver
    rows: Sequence[BuiltRow]


@dataclass(frozen=True)
class TimedBlock:
    figures: Block
    times_ns: Array
    device_ms: float | None
    served: Served | None = None


@dataclass(frozen=True)
class LaunchSamples:
    """One row in one launch."""

    number: int
    part: int
    """Rows that do not fit in memory together are launched in parts."""
    driver: Driver
    """As it was applied in this launch."""
    loaded: Loaded
    warm_up: WarmedUp
    first_pass: Sequence[TimedBlock]
    """Not compared: in a mix the calls that met each request, and a sequence's first call."""
    blocks: Sequence[TimedBlock]
    usage: Usage
    check: CheckResult | None
    second_ns: float | None
    second_check: CheckResult | None
    end_s: float | None = None


@dataclass(frozen=True)
class RowSamples:
    row: BuiltRow
    problem: Problem | None
    launches: Sequence[LaunchSamples] = ()
    stopped: Stopped | None = None
    untimed: CheckResult | None = None
    """On an emulated host, it has this and no launches."""

    @property
    def served(self) -> list[Served]:
        return served_in(block for launch in self.launches for block in launch.blocks)

    @property
    def is_accelerated(self) -> bool:
        return self.row.spec.backend.probe.device != "CPU"


@dataclass(frozen=True)
class GroupSamples:
    workload: WorkloadData
    driver: Driver
    """As it was applied."""
    host: str
    rows: Mapping[str, RowSamples]
    other_load: Sequence[float] = ()
    """For each launch, the cores that other programs kept busy."""


def served_in(blocks: Iterable[TimedBlock]) -> list[Served]:
    return [block.served for block in blocks if block.served]


def closed_loop(workload: WorkloadData, timing: TimingConfig, concurrency: int = 1) -> Driver:
    if workload.sequences:
        # A decoder's steps grow dearer as it goes, so no one of them is typical.
        metric: MetricName = "median" if workload.feed_back else "mean"
        return Steps(workload.sequences, timing.blocks, timing.block_s, metric, workload.varied)
    if workload.replay is None:
        return Repeat(timing.blocks, timing.block_s, concurrency)
    if timing.short and not timing.whole_replay and concurrency == 1:
        sizes, one_shape = workload.sizes, workload.traffic.fixed is not None
        return SampledReplay(workload.replay, SAMPLE_BLOCKS, sizes=sizes, one_shape=one_shape)
    return Replay(workload.replay, timing.blocks, concurrency, timing.whole_replay)


def paced(workload: WorkloadData, timing: TimingConfig, instances: int) -> Paced:
    arrivals = timing.arrivals
    assert arrivals is not None
    count = max(arrivals.rate * arrivals.launch_s, arrivals.fewest / timing.launches)
    count = max(count, 2 * min(arrivals.max_batch, arrivals.rate * arrivals.batch_wait_ms / 1e3))
    each = min(max(math.ceil(count), FEWEST_ARRIVALS), MOST_ARRIVALS)
    shapes = {
        tuple(a.shape for a in feeds.values()): n for n, feeds in enumerate(workload.requests)
    }
    return Paced(
        rate=arrivals.rate,
        count=each,
        seed=timing.seed,
        order=workload.replay,
        shapes=list(reversed(shapes.values())),
        keys=workload.keys,
        instances=instances,
        batching=workload.batching,
        max_batch=arrivals.max_batch,
        batch_wait_ms=arrivals.batch_wait_ms,
        most_late=arrivals.most_late(each * timing.launches),
    )


def group_rows(rows: Sequence[BuiltRow], timing: TimingConfig) -> list[ComparisonGroup]:
    """A group for each workload."""
    cases = {row.spec.case.id: row.spec.case for row in rows}
    load = paced if timing.arrivals else closed_loop
    return [
        ComparisonGroup(
            case.workload,
            load(case.workload, timing, case.resources.concurrency),
            [row for row in rows if row.spec.case.id == name],
        )
        for name, case in cases.items()
    ]
