"""MetaSchedule, for a given time. What it finds is kept for every later build on this CPU."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tvm
from filelock import FileLock
from tvm import relax
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.builder.local_builder import default_build, default_export

from shapebench.backend import BuildJob
from shapebench_tvm import host
from shapebench_tvm.artifact import Compiled

# Small rounds, so that every kernel has a turn soon, and the time is not overrun by much.
_FIRST_TRIALS, _LATER_TRIALS, _POPULATION = 2, 16, 128
_TIMING = ms.runner.EvaluatorConfig(number=1, repeat=1, min_repeat_ms=20)


def tuned(module: Any, target: Any, job: BuildJob, seconds: float) -> Compiled:
    deadline, threads = time.monotonic() + seconds, host.threads_per_request(job.resources)
    os.environ.update(host.thread_variables(threads))  # For the process that times candidates.
    target = tvm.target.Target({**target.export(), "num-cores": threads})
    with target:
        module = relax.get_pipeline("zero")(module)
    tasks = ms.relax_integration.extract_tasks(module, target)
    key = hashlib.sha256(f"{tvm.__version__} {target}".encode()).hexdigest()[:16]
    with tempfile.TemporaryDirectory() as scratch:
        (records := (job.cache or Path(scratch)) / f"tuning-{key}").mkdir(
            parents=True, exist_ok=True
        )
        with FileLock(records / "lock"):
            database = ms.database.JSONDatabase(work_dir=str(records))
            if tasks and seconds:
                _search(tasks, database, scratch, deadline)
            # Not `compile_relax`, which fuses again, and then finds no record of a fused kernel.
            with target, database:
                module = relax.transform.MetaScheduleApplyDatabase()(module)
    kernels = [each for each in module.functions.values() if not isinstance(each, relax.Function)]
    done = sum(any(key.endswith("is_scheduled") for key in each.attrs.keys()) for each in kernels)  # noqa: SIM118
    count, executable = f"{done} of {len(kernels)}", tvm.compile(module, target)
    remark = f"MetaSchedule has tuned {count} kernels. A longer tune_time goes on from there."
    return Compiled(executable, True, {"tuned_kernels": count}, [remark])


def _best_seconds(task: Any, database: Any) -> float | None:
    record = database.query_tuning_record(task.dispatched[0], task.target, "main")
    return None if record is None else min(map(float, record.run_secs))


def _search(tasks: list[Any], database: Any, scratch: str, deadline: float) -> None:
    """A round at a time, as TVM's own scheduler cannot be told when to stop."""
    rounds, runner = Counter[str](), ms.runner.LocalRunner(evaluator_config=_TIMING)
    model = ms.CostModel.create("xgb", num_warmup_samples=2 * _LATER_TRIALS, num_tuning_cores=1)
    search = ms.search_strategy.EvolutionarySearch(
        population_size=_POPULATION, init_min_unmeasured=_LATER_TRIALS
    )

    def urgency(task: Any) -> tuple[bool, float]:
        """Those without a schedule, the largest first. Then where the most time may be saved."""
        taken = rounds[task.task_name]
        if (best := _best_seconds(task, database)) is None:
            work = tvm.s_tir.analysis.estimate_tir_flops(task.dispatched[0])
            return (True, task.weight * work) if not taken else (False, 0)
        return False, task.weight * best / (1 + taken)

    while time.monotonic() < deadline:
        is_first, _ = urgency(task := max(tasks, key=urgency))
        rounds[task.task_name] += 1
        contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
            [task],
            scratch,
            strategy="replay-trace" if is_first else search,
            num_threads=host.usable_cpus(),
        )
        trials = _FIRST_TRIALS if is_first else _LATER_TRIALS
        ms.tune_tasks(
            tasks=contexts,
            task_weights=weights,
            work_dir=scratch,
            max_trials_global=trials,
            num_trials_per_iter=trials,
            builder=_Builder(),
            runner=runner,
            database=database,
            cost_model=model,
        )


@derived_object
class _Builder(ms.builder.PyBuilder):  # type: ignore[misc]
    """TVM's own starts new processes for each round, which would take most of the time."""

    def build(self, candidates: list[Any]) -> list[Any]:
        def one(candidate: Any) -> Any:
            try:
                built = default_build(candidate.mod, candidate.target, candidate.params)
                return ms.builder.BuilderResult(default_export(built), None)
            except Exception as error:  # The search passes over such a candidate.
                return ms.builder.BuilderResult(None, str(error))

        with ThreadPoolExecutor(host.usable_cpus()) as pool:
            return list(pool.map(one, candidates))
