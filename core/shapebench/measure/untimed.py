"""Under emulation times mean nothing, so each row is only checked."""

import random
from dataclasses import replace

from shapebench.check.checker import overall
from shapebench.measure.launch import Turns
from shapebench.measure.samples import GroupSamples, RowSamples
from shapebench.progress import Progress
from shapebench.workers.pool import WorkerPool


def check_untimed(group: GroupSamples, pool: WorkerPool, progress: Progress) -> GroupSamples:
    def checked(key: str, row: RowSamples) -> RowSamples:
        spec, turns = row.row.spec, Turns(pool, random.Random(0))
        progress(f"Checking {spec.backend.spec} {spec.build}")
        try:
            turns.load({key: row}, pool.put_sets([]), group.workload.feed_back, 1)
            first = turns.check("check", {key: spec.checker})
            seconds = {key: spec.second_checker} if spec.second_checker else {}
            second = turns.check("second shape", seconds)
        finally:
            turns.stop()
        if key in turns.problems:
            return replace(row, problem=turns.problems[key])
        elsewhere = {spec.second.label: second[key]} if spec.second else {}
        return replace(row, untimed=overall([first[key]], elsewhere), stopped=None)

    rows = {key: row if row.problem else checked(key, row) for key, row in group.rows.items()}
    return replace(group, rows=rows)
