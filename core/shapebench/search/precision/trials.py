"""One candidate: timed on each backend, and judged on its fastest."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.quality import quality_of
from shapebench.analysis.ratios import Pairing
from shapebench.analysis.summary import summarize
from shapebench.check.reference import Reference
from shapebench.config.quality import QualityThresholds
from shapebench.config.timing import TimingConfig
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import beside
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import BuiltRow, build_rows, plan_rows
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.workload import WorkloadData
from shapebench.measure.engine import measure
from shapebench.measure.samples import ComparisonGroup, GroupSamples, closed_loop
from shapebench.results.document import Quality
from shapebench.results.wording import backend_label, label
from shapebench.workers.client import WorkerError

TIMING = TimingConfig(launches=2, blocks=4, block_s=0.03, warm_up_s=0.5)
REQUESTS, REPLAY_S = 12, 0.3
"""Of a mix, a trial repeats a few."""


@dataclass(frozen=True)
class Trial:
    samples: GroupSamples
    baseline: str
    speeds: dict[str, float | None]
    """Over the baseline's, by backend. None where it does not run, or is wrong."""
    fastest: BuiltRow | None
    backend: str | None
    quality: Quality | None


@dataclass(frozen=True)
class Trier:
    baseline: BuiltRow
    judged_on: Reference
    standard: QualityThresholds
    sample_s: float
    context: RunContext
    builder: Builder

    def __call__(self, model: LoadedModel) -> Trial:
        context, own = self.context, self.baseline.spec.case
        (case,) = beside([own], model, context, self.builder)
        specs = plan_rows([own, replace(case, resources=own.resources)], context.backends)
        built = build_rows([spec for spec in specs if spec.case is not own], self.builder)
        workload = _cut(own.workload, self.sample_s)
        driver = closed_loop(workload, TIMING, own.resources.concurrency)
        group = ComparisonGroup(workload, driver, [self.baseline, *built])
        (samples,) = measure([group], TIMING, context.pool)

        rows = summarize(samples, own.resources.threads)
        pairing, speeds = Pairing.among(rows.values()), dict[BuiltRow, float]()
        for each in built:
            ratios = pairing.log_ratios(rows[each.id], rows[self.baseline.id])
            if ratios and rows[each.id].status != "mismatch":
                speeds[each] = math.exp(-statistics.fmean(ratios))
        names = {each: backend_label(rows[each.id]) for each in built}
        base = label(rows[self.baseline.id])
        by_name = {name: speeds.get(each) for each, name in names.items()}
        if (fastest := max(speeds, key=speeds.__getitem__, default=None)) is None:
            return Trial(samples, base, by_name, None, None, None)
        return Trial(samples, base, by_name, fastest, names[fastest], self._quality(fastest))

    def _quality(self, row: BuiltRow) -> Quality | None:
        spec, sets = row.spec, self.judged_on.inputs
        folder, threads = row.require_artifact().folder, spec.case.resources.threads
        try:
            got = self.context.pool.run_artifact(spec.backend.spec, folder, threads, sets)
        except WorkerError:
            return None
        return quality_of(got, self.judged_on.outputs, sets, self.standard)


def _cut(workload: WorkloadData, sample_s: float) -> WorkloadData:
    if workload.replay is None or workload.traffic.fixed:
        return replace(workload, requests=workload.requests[:1], replay=None)
    few: Sequence[int] = workload.replay[:REQUESTS]
    laps = min(50, max(1, int(REPLAY_S / sample_s / len(few))))
    requests = [workload.requests[place] for place in (0, *few)]
    return replace(workload, requests=requests, replay=[*range(1, len(requests))] * laps)
