"""Result documents made from simulated times, so that no test depends on a clock."""

import numpy as np

from shapebench.analysis.advice import recommend
from shapebench.findings.finding import records
from shapebench.results.document import (
    Block,
    Host,
    Latency,
    Launch,
    Memory,
    Model,
    Result,
    Row,
    Settings,
    Workload,
    finding_fields,
)


def row(name, ms, noise=0.005, launches=6, seed=0, drift=0.0, calls=100, **fields):
    """`drift` is shared by all rows of a launch, and `noise` is each row's own."""
    backend, build = name.split()
    own = np.random.default_rng([seed, *name.encode()]).normal(0, noise, launches)
    times = ms * np.exp(own + np.random.default_rng(seed).normal(0, drift, launches))
    defaults = {"model": "m", "workload": "seq=8", "precision": "fp32", "status": "ok"}
    fields = defaults | {"error": 1e-6, "rule": "fp32", "artifact_mb": 10.0} | fields
    return Row(
        id="/".join([fields["model"], backend, build, fields["precision"], fields["workload"]]),
        host="h",
        backend=backend,
        build=build,
        threads=1,
        latency_ms=Latency(median=ms, low=ms, high=ms, mean=ms, p95=ms * 1.5, p99=ms * 2),
        launches=[
            Launch(number=n, time_ms=t, warm_up_calls=1, blocks=[_block(t * 1e6, calls)])
            for n, t in enumerate(times)
        ],
        **{"memory_mb": Memory(first=90, peak=100)} | fields,
    )


def _block(ns, calls):
    whole = round(ns * calls)
    return Block(round=0, count=calls, total_ns=whole, median_ns=ns, wall_ns=whole, cpu_ns=whole)


def unmeasured(name, status):
    absent = {"latency_ms": None, "memory_mb": None, "launches": []}
    return row(name, 1, status=status, problem="no device").model_copy(update=absent)


def result(*rows, cpu="a CPU", barred=()):
    model, analysis = rows[0].model, recommend(rows, barred=barred)
    return Result(
        created="2026-01-01T00:00:00+00:00",
        settings=Settings(
            threads=1, concurrency=1, launches=6, blocks=1, block_ms=50, seed=0, timeout_s=1,
            reference="onnxruntime",
        ),
        hosts=[
            Host(
                id="h", system="Linux", cpu=cpu, instruction_sets=[], cores=2, memory_mb=1,
                python="3.11", packages={},
            )
        ],
        models=[Model(id=model, source="", sha256="", size_mb=1, precision="fp32", nodes=3)],
        workloads=[
            Workload(id=name, model=model, kind="shape", data="generated", checked_sets=3)
            for name in dict.fromkeys(each.workload for each in rows)
        ],
        rows=list(rows),
        comparisons=list(analysis.comparisons),
        recommendations=list(analysis.recommendations),
        **finding_fields(records(analysis.findings)),
    )  # fmt: skip
