"""What a command that builds or measures sets up first, and takes down last."""

from collections.abc import Iterator
from contextlib import contextmanager

from shapebench.artifacts.cache import Cache
from shapebench.backend import Resources
from shapebench.check.reference import UNOPTIMIZED, ModelRunner
from shapebench.errors import Error
from shapebench.hosts.machine import usable_cores
from shapebench.progress import Progress
from shapebench.tasks.steps.workshop import Workshop
from shapebench.workers.pool import WorkerPool


def at_least(least: float, **flags: float | None) -> None:
    for name, value in flags.items():
        if value is not None and not value >= least:
            flag = "--" + name.replace("_", "-")
            raise Error(f"{flag} {value:g} is too small", f"Give {least:g} or more.")


def resources_for(threads: int | None, concurrency: int = 1) -> Resources:
    at_least(1, threads=threads, concurrency=concurrency)
    if threads is not None and concurrency > threads:
        cause = f"{concurrency} requests at once need more than --threads {threads}"
        raise Error(cause, f"Each takes a thread of its own: give --threads {concurrency}.")
    return Resources(threads or max(usable_cores(), concurrency), concurrency)


@contextmanager
def open_workshop(
    resources: Resources, timeout: float, progress: Progress, reference: str | None = None
) -> Iterator[Workshop]:
    at_least(0.1, timeout=timeout)
    with Cache() as cache, WorkerPool(timeout) as pool:
        runner = ModelRunner(pool, reference or UNOPTIMIZED, min(resources.threads, usable_cores()))
        yield Workshop(pool, cache, runner, resources, progress)
