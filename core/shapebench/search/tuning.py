"""`--tune`: trying the options that a backend suggests.

The trials only pick a winner. Its figures come from the run proper, where it is measured afresh
beside the default: the best of many noisy trials would flatter it.
"""

import math
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapebench.analysis.ratios import Pairing
from shapebench.analysis.statistics import LEAST_DIFFERENCE
from shapebench.analysis.summary import summarize
from shapebench.analysis.tuning import Tuned
from shapebench.config.timing import TimingConfig, TuningConfig
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import BuiltRow, RowSpec, build_rows
from shapebench.measure.engine import measure
from shapebench.measure.samples import group_rows
from shapebench.workers.client import WorkerError
from shapebench.workers.messages import ListCandidates
from shapebench.workers.probe import probe_backends

Options = Mapping[str, str]

AT_A_TIME = 4
TRIAL_LAUNCHES = 2
FINALISTS = 3
LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Trial:
    options: Options
    gain: float
    """The log of the default's time or memory over this one's."""


def tune(
    rows: Sequence[BuiltRow],
    tuning: TuningConfig | None,
    timing: TimingConfig,
    context: RunContext,
    builder: Builder,
) -> tuple[list[BuiltRow], list[Tuned]]:
    """The rows with each backend's winner added. Where there is a static build, that is tuned."""
    if tuning is None:
        return list(rows), []
    if timing.time_s is not None:  # Trials have few launches, and so need the long ones.
        timing = replace(timing, blocks=TimingConfig.blocks, block_s=TimingConfig.block_s)
    tuner = _Tuner(tuning, replace(timing, launches=TRIAL_LAUNCHES), context, builder)
    tuned = [
        tuner.tune(row)
        for row in rows
        if row.runs
        and row.spec.case.model.role == "subject"
        and row.spec.build == row.spec.case.main_graph.kind
    ]
    known = {row.id for row in rows}
    return [*rows, *(t.winner for t in tuned if t.winner and t.winner.id not in known)], tuned


@dataclass(frozen=True)
class _Tuner:
    tuning: TuningConfig
    timing: TimingConfig
    context: RunContext
    builder: Builder

    def tune(self, default: BuiltRow) -> Tuned:
        deadline, backend = time.monotonic() + self.tuning.seconds, default.spec.backend.spec
        offered, tried, helpful = self._candidates(default.spec), 0, list[Trial]()
        while tried < len(offered) and (not tried or time.monotonic() < deadline):
            batch = offered[tried : tried + AT_A_TIME]
            tried += len(batch)
            self.context.progress(f"Tuning {backend}: {tried} of {len(offered)}")
            helpful += self._try(default, batch)
        helpful.sort(key=lambda trial: -trial.gain)
        if len(helpful) > 1:
            self.context.progress(f"Tuning {backend}: the best together")
            singles = [trial.options for trial in helpful[:FINALISTS]]
            finalists = [*singles, *_combined([trial.options for trial in helpful])]
            helpful = sorted(self._try(default, finalists), key=lambda trial: -trial.gain)
        winners = self._rows(default.spec, [trial.options for trial in helpful[:1]])
        return Tuned(default, next(iter(winners), None), self.tuning.goal, tried, len(offered))

    def _candidates(self, default: RowSpec) -> list[Options]:
        """What the user typed stands, unless a candidate only adds to it."""
        typed = default.backend.spec.options
        try:
            with self.context.pool.worker(default.backend.spec) as worker:
                offered = worker.call(ListCandidates())
        except WorkerError:
            return []
        return [
            c
            for c in offered
            if all(v.startswith(f"{typed[k]}+") for k, v in c.items() if k in typed)
        ]

    def _rows(self, default: RowSpec, changes: Sequence[Options]) -> list[BuiltRow]:
        specs = [default.backend.spec.changed(options) for options in changes]
        backends = probe_backends(self.context.pool, specs)
        return build_rows(
            [RowSpec.of(default.case, b, default.graph) for b in backends], self.builder
        )

    def _try(self, default: BuiltRow, changes: Sequence[Options]) -> Iterator[Trial]:
        """Those that help, and whose outputs are right."""
        candidates, resources = self._rows(default.spec, changes), default.spec.case.resources
        groups = group_rows([default, *candidates], self.timing)
        (samples,) = measure(groups, self.timing, self.context.pool)
        rows = summarize(samples, resources.threads)
        base, pairing = rows[default.id], Pairing.among(rows.values())
        for options, row in zip(changes, (rows[each.id] for each in candidates), strict=True):
            ratios = pairing.log_ratios(row, base)
            if not ratios or row.status == "mismatch" or row.precision != base.precision:
                continue
            assert row.memory_mb and base.memory_mb
            gain = -statistics.fmean(ratios)
            if self.tuning.goal == "memory" and gain > -LEAST_DIFFERENCE:
                gain = math.log(max(base.memory_mb.peak, 1) / max(row.memory_mb.peak, 1))
            if gain > LEAST_GAIN:
                yield Trial(options, gain)


def _combined(best_first: Sequence[Options]) -> list[Options]:
    """The best two together, and all together. Of two values for one option the better stays."""
    merged = [
        {key: value for options in reversed(best_first[:count]) for key, value in options.items()}
        for count in (2, len(best_first))
    ]
    return [m for place, m in enumerate(merged) if m not in best_first and m not in merged[:place]]
