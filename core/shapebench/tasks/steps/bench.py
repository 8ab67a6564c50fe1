"""What a command that builds or measures sets up first, and takes down last."""

from collections.abc import Iterator
from contextlib import contextmanager

from shapebench.artifacts.cache import Cache
from shapebench.backend import Resources
from shapebench.check.reference import UNOPTIMIZED, Runner
from shapebench.errors import Error
from shapebench.measure.host import usable_cores
from shapebench.progress import Progress
from shapebench.tasks.steps.workshop import Workshop
from shapebench.workers.crew import Crew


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
    with Cache() as cache, Crew(timeout) as crew:
        runner = Runner(crew, reference or UNOPTIMIZED, min(resources.threads, usable_cores()))
        yield Workshop(crew, cache, runner, resources, progress)
