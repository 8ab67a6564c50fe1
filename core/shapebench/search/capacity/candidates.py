"""The deployments to choose from: a build, its instances and its batch, with measured times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.analysis.summary import calls_ms
from shapebench.arrays import Array
from shapebench.config.timing import TimingConfig
from shapebench.experiment.rows import BuiltRow
from shapebench.inputs.samples import MOST_BYTES
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.samples import ComparisonGroup, RowSamples
from shapebench.search.capacity.simulation import Simulation
from shapebench.workers.drivers.service import ServiceTimes

SINGLES = 12


@dataclass(frozen=True, eq=False)
class Candidate:
    row: BuiltRow
    simulation: Simulation
    memory_mb: float


def service_groups(
    rows: Sequence[BuiltRow], max_batch: int, limit_ms: float
) -> list[ComparisonGroup]:
    """Rows take turns if they share a case, which has their instances and their batching."""

    def driver(workload: WorkloadData, instances: int) -> ServiceTimes:
        by_size = sorted(workload.replay or [0], key=workload.sizes.__getitem__)
        middles = ((np.arange(SINGLES) + 0.5) * len(by_size) / SINGLES).astype(int)
        largest = sum(array.nbytes for array in workload.requests[0].values())
        most = min(max_batch, MOST_BYTES // max(1, largest))
        sizes = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        return ServiceTimes(
            singles=[by_size[place] for place in middles] if workload.replay else [0],
            is_mix=workload.replay is not None,
            instances=instances,
            batching=workload.batching,
            batch_sizes=sizes if workload.batching and most > 1 else [],
            most_s=limit_ms / 1e3,
        )

    return [
        ComparisonGroup(
            case.workload,
            driver(case.workload, case.resources.concurrency),
            [row for row in rows if row.spec.case is case],
        )
        for case in dict.fromkeys(row.spec.case for row in rows)
    ]


def candidates_of(samples: RowSamples, timing: TimingConfig) -> Iterator[Candidate]:
    """The simplest first."""
    (launch,), workload = samples.launches, samples.row.spec.case.workload
    driver, sizes = launch.driver, np.array(workload.sizes)
    assert isinstance(driver, ServiceTimes)

    def by_request(requests: Sequence[int], values: Array) -> Array:
        known, place = np.unique(sizes[list(requests)], return_inverse=True)
        return np.interp(sizes, known, np.bincount(place, values) / np.bincount(place))  # type: ignore[no-any-return]

    laps = calls_ms(launch).reshape(-1, len(driver.singles), driver.instances)
    measured_s = [*np.median(laps, axis=(0, 2)) / 1e3, launch.warm_up.call_ns / 1e9]
    single_s = by_request(
        [*driver.singles, 0], np.array(measured_s)
    )  # It warmed up on the largest.
    alone = Simulation(workload, timing.seed, driver.instances, single_s[None])
    yield Candidate(samples.row, alone, launch.blocks[0].figures.peak_mb or 0)

    turns = [(block, block.served) for block in launch.first_pass if block.served]
    counts = [len(turn.batches[0]) for _, turn in turns]
    batch_s = [driver.batch_s(turn) for _, turn in turns]
    factors = np.array([by_request(driver.batched, each / batch_s[0]) for each in batch_s])
    for count, (block, _) in list(zip(counts, turns, strict=True))[1:]:
        between = [np.interp(range(1, count + 1), counts, own) for own in factors.T]
        batched = replace(alone, service_s=np.transpose(between) * single_s)
        for wait_ms in (0, float(f"{np.median(single_s) * 1e3 / 2:.1g}")):
            waiting = replace(batched, batch_wait_ms=wait_ms)
            yield Candidate(samples.row, waiting, block.figures.peak_mb or 0)
