"""What a search for capacity comes to: a row for each backend, the advice, and what was missed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.analysis.analysis import Analysis
from shapebench.analysis.evidence import unverified
from shapebench.analysis.failures import row_findings
from shapebench.analysis.queues import queue_warnings, statistic_of
from shapebench.backends.info import BackendInfo
from shapebench.config.arrivals import FEWEST_REQUESTS, Arrivals
from shapebench.config.gate import GateConfig
from shapebench.config.measuring import MeasuringConfig
from shapebench.experiment.context import RunContext
from shapebench.experiment.rows import RowSpec
from shapebench.findings.arrivals import (
    LimitOutOfReach,
    MemoryOutOfReach,
    NoCapacity,
    NothingConfirmed,
    RateMayBeHigher,
)
from shapebench.findings.finding import Finding
from shapebench.measure.samples import GroupSamples
from shapebench.results.arrivals import deployment
from shapebench.results.document import AtRate, Capacity, Recommendation, Row
from shapebench.results.wording import figure, label
from shapebench.search.capacity.confirmation import TIED, Trial, confirmed, tightest
from shapebench.search.capacity.search import Search
from shapebench.search.capacity.simulation import FINE
from shapebench.search.capacity.survey import Surveyed

CURVE = np.linspace(0.1, 1.5, 15)
"""Of the confirmed rate."""


@dataclass(frozen=True)
class Answer:
    samples: GroupSamples
    rows: dict[str, Row]
    analysis: Analysis


def answer(found: Search, config: MeasuringConfig, context: RunContext) -> Answer:
    chosen: dict[str, Trial | Surveyed] = {}
    for name, surveyed in found.surveyed.items():
        tried = found.trials[name]
        own = _with_capacity(tried, config) or (tried[-1] if tried else _quickest(surveyed))
        every: list[Trial | Surveyed] = [*surveyed, *tried]
        chosen[own.row.id] = own
        chosen |= {each.row.id: each for each in every if each.row.status == "mismatch"}
    rows = {key: each.row for key, each in chosen.items()}
    first = max(chosen.values(), key=lambda each: isinstance(each, Trial)).samples
    samples = replace(
        first,
        rows={key: each.samples.rows[key] for key, each in chosen.items()},
        other_load=[load for each in chosen.values() for load in each.samples.other_load],
    )
    specs = [each.row.spec for each in samples.rows.values()]
    named = [backend for backend in context.backends if backend.spec in config.named]
    served = sorted((r for r in rows.values() if r.capacity), key=_rate, reverse=True)
    hopes = {row.id: _hope(chosen[row.id]) for row in served}
    findings = [
        *row_findings(specs, rows, (), GateConfig(), _unanswered(named, rows)),
        *unverified(served, config.gate, every_row=False),
        *queue_warnings(served, ()),
        *(RateMayBeHigher(label(r), hopes[r.id]) for r in served if hopes[r.id] > _rate(r)),
        *_misses(found, list(rows.values()), config.gate),
    ]
    advice = _advice(served, hopes, specs[0], config.gate)
    within = dict(config.gate.max_latency_ms)
    analysis = Analysis(recommendations=[advice], findings=findings, capacity_within_ms=within)
    return Answer(samples, rows, analysis)


def _unanswered(named: Sequence[BackendInfo], rows: dict[str, Row]) -> list[BackendInfo]:
    """ONNX Runtime's one row may be the untouched model's, which answers for it too."""
    answered = {row.backend for row in rows.values() if row.build == "original" and row.ran}
    return [backend for backend in named if backend.spec.name not in answered]


def _rate(row: Row) -> float:
    return row.capacity.requests_per_s if row.capacity else 0


def _hope(trial: Trial | Surveyed) -> float:
    """Its confirmed rate, unless its calls promise clearly more than there was a trial of."""
    rate = _rate(trial.row)
    return trial.predicted if isinstance(trial, Trial) and trial.predicted > rate * TIED else rate


def _quickest(surveyed: Sequence[Surveyed]) -> Surveyed:
    """Of rows that did not run, the one that got furthest has most to say."""
    return min(surveyed, key=lambda each: (each.row.time_ms or np.inf, each.row.stage == "graph"))


def _with_capacity(trials: Sequence[Trial], config: MeasuringConfig) -> Trial | None:
    if (best := confirmed(trials)) is None:
        return None
    simulation, limits = best.simulation, config.gate.max_latency_ms
    name, spec = tightest(best.row, limits), best.samples.rows[best.row.id].row.spec
    rates = (rate for rate in CURVE * best.rate if rate < simulation.saturation)
    curve = ((r, statistic_of(simulation.latencies_ms(r, FINE // 3), name)) for r in rates)
    tried = (each for each in trials if each.has_fair_tail)
    capacity = Capacity(
        requests_per_s=best.rate,
        instances=simulation.instances,
        threads=spec.case.resources.threads // simulation.instances,
        batch=simulation.max_batch,
        batch_wait_ms=simulation.batch_wait_ms,
        command=_run_command(best, spec, config),
        statistic=name,
        limit_ms=limits[name],
        simulated=[AtRate(requests_per_s=rate, latency_ms=ms) for rate, ms in curve],
        measured=[
            AtRate(requests_per_s=each.rate, latency_ms=getattr(each.row.latency_ms, name))
            for each in sorted(tried, key=lambda each: each.rate)
        ],
    )
    return replace(best, row=best.row.model_copy(update={"capacity": capacity}))


def _run_command(trial: Trial, spec: RowSpec, config: MeasuringConfig) -> str:
    """With this one row, as any other that broke the limits would fail it."""
    simulation = trial.simulation
    arrivals = Arrivals(trial.rate, simulation.max_batch, simulation.batch_wait_ms)
    flags = ["-b", str(spec.backend.spec), *["--no-original"] * (spec.build != "original")]
    flags += ["--no-dynamic"] * (spec.build == "static" and "dynamic" in spec.case.graphs)
    flags += ["--threads", str(spec.case.resources.threads)]
    flags += ["--concurrency", str(simulation.instances)] * (simulation.instances > 1)
    flags += [word for flag, value in arrivals.settings.items() for word in (f"--{flag}", value)]
    flags += config.gate.limit_flags
    flags += ["--requests", str(config.inputs.requests)] * config.timing.whole_replay
    return config.command_line(
        config.models.model, "run", *flags, *config.check_flags, *config.host_flags
    )


def _advice(
    served: Sequence[Row], hopes: Mapping[str, float], spec: RowSpec, gate: GateConfig
) -> Recommendation:
    use = [row for row in served if _rate(row) * TIED > _rate(served[0])]
    # A slow spell of the machine may have held these back.
    doubted = [row for row in served[len(use) :] if hopes[row.id] * TIED > _rate(served[0])]
    text, details = "No rate can be recommended.", []
    if use and (found := use[0].capacity):
        limits = " and ".join(f"{name} = {ms:g} ms" for name, ms in gate.max_latency_ms.items())
        rate = f"{figure(found.requests_per_s)} requests a second"
        text = f"{label(use[0])} serves {rate} within {limits}, on {deployment(found)}."
        details += [f"{label(row)} is too close to be told from it." for row in use[1:]]
        details += [
            f"{label(row)} has a lower confirmed rate, but may be as fast." for row in doubted
        ]
        details += [f"Beware: the outputs of {label(use[0])} are not verified."] * (
            use[0].status == "unverified"
        )
    return Recommendation(
        model=spec.case.model.label,
        workload=spec.case.id,
        baseline=None,
        use=[row.id for row in use],
        text=text,
        details=details,
    )


def _misses(found: Search, rows: Sequence[Row], gate: GateConfig) -> Iterator[Finding]:
    every = [(c, s.row) for own in found.surveyed.values() for s in own for c in s.candidates]
    if not (found.complete and every):
        yield from [NothingConfirmed()] * found.complete
        return
    if not (fitting := [p for p in every if p[0].memory_mb <= (gate.max_memory_mb or np.inf)]):
        least, row = min(every, key=lambda pair: pair[0].memory_mb)
        yield MemoryOutOfReach(gate.max_memory_mb or 0, least.memory_mb, label(row))
        return
    for name, limit in gate.max_latency_ms.items():
        best, row = min(fitting, key=lambda pair: pair[0].simulation.alone_ms(name))
        if (alone_ms := best.simulation.alone_ms(name)) > limit:
            yield LimitOutOfReach(name, limit, alone_ms, label(row))
            return
    for row in (row for row in rows if row.ran and row.status != "mismatch" and not row.capacity):
        yield NoCapacity(label(row), _why_not(row, found, gate))
    yield from [NothingConfirmed()] * (not any(row.capacity for row in rows))


def _why_not(row: Row, found: Search, gate: GateConfig) -> str:
    if row.memory_mb and row.memory_mb.peak > (gate.max_memory_mb or np.inf):
        return f"it takes {row.memory_mb.peak:.0f} MB"
    if (predicted := found.predicted.get(row.backend_text)) is None:
        return "it misses the limit with hardly any queue"
    if trials := found.trials[row.backend_text]:
        tried = f"it missed the limit at {figure(trials[-1].rate)} requests a second"
        return tried if not trials[-1].is_pilot else "under real arrivals, its calls are too slow"
    about = f"about {figure(predicted)} requests a second"
    seconds = max(FEWEST_REQUESTS[name] for name in gate.max_latency_ms) / predicted
    return f"{about} are predicted, and a trial of {seconds:.0f} s did not fit. Raise --time"
