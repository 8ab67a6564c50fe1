"""MetaSchedule, for a given time. What it finds is kept for every later build on this CPU."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import tvm
from filelock import FileLock
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from shapebench.backend import BuildJob
from shapebench_tvm import host
from shapebench_tvm.artifact import Compiled

# Few at a time, so that every kernel has a turn soon, and the time is not overrun by much.
_FIRST_TRIALS, _LATER_TRIALS = 2, 16
_POPULATION = 128


def tuned(module: Any, target: Any, job: BuildJob, seconds: float) -> Compiled:
    deadline, threads = time.monotonic() + seconds, host.threads_per_request(job.resources)
    os.environ.update(host.thread_variables(threads))  # For the processes that time candidates.
    target = tvm.target.Target({**target.export(), "num-cores": threads})
    with target:
        module = relax.get_pipeline("zero")(module)
    tasks = sorted(ms.relax_integration.extract_tasks(module, target), key=_work, reverse=True)
    with tempfile.TemporaryDirectory() as scratch:
        key = hashlib.sha256(f"{tvm.__version__} {target}".encode()).hexdigest()[:16]
        (records := (job.cache or Path(scratch)) / f"tuning-{key}").mkdir(
            parents=True, exist_ok=True
        )
        with FileLock(records / "lock"):
            database = ms.database.JSONDatabase(work_dir=str(records))

            def untuned() -> list[Any]:
                return [
                    t
                    for t in tasks
                    if not database.query_tuning_record(t.dispatched[0], target, "main")
                ]

            _tune(untuned(), database, scratch, deadline, _FIRST_TRIALS, once=True)
            _tune(tasks, database, scratch, deadline, _LATER_TRIALS, once=False)
            executable = ms.relax_integration.compile_relax(database, module, target, {})
            count, left = len(tasks), len(untuned())
    remark = f"MetaSchedule has tuned {count - left} of its {count} kernels, in {seconds:g} s more."
    facts = {"tuned_kernels": f"{count - left} of {count}"}
    return Compiled(executable, True, facts, [remark + " Raise tune_time." * bool(left)])


def _work(task: Any) -> float:
    return float(task.weight * tvm.s_tir.analysis.estimate_tir_flops(task.dispatched[0]))


class _TimeIsUp(Exception):
    pass


def _tune(
    tasks: list[Any], database: Any, scratch: str, deadline: float, trials: int, once: bool
) -> None:
    if not tasks or time.monotonic() > deadline:
        return

    @ms.derived_object
    class Deadline(ms.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, *_: Any) -> None:
            if time.monotonic() > deadline:
                raise _TimeIsUp

    search = ms.search_strategy.EvolutionarySearch(
        population_size=_POPULATION, init_min_unmeasured=16
    )
    contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
        tasks, scratch, strategy="replay-trace" if once else search, num_threads=host.usable_cpus()
    )
    with suppress(_TimeIsUp):
        ms.tune_tasks(
            tasks=contexts,
            task_weights=weights,
            work_dir=scratch,
            max_trials_global=2**30,
            max_trials_per_task=trials if once else None,
            num_trials_per_iter=trials,
            database=database,
            measure_callbacks=[*ms.MeasureCallback.create("default"), Deadline()],
        )
