"""Running a suite's jobs on Dask distributed.

Each worker declares resources: one of `MEASURING`, its host's name, and its usable backends. Dask
then does the placing, and runs a lost worker's job again on another that has the same.
"""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import dask.config
import distributed
from filelock import FileLock

from shapebench.commands.backends import backends
from shapebench.config.config import backend_texts
from shapebench.config.keywords import Texts
from shapebench.errors import Error, listing
from shapebench.hosts.machine import host_name
from shapebench.progress import Progress
from shapebench.results.document import Result
from shapebench.suites.entry import PackedJob, SuiteEntry, failed

MEASURING, HOST, BACKEND = "shapebench", "shapebench-host:", "shapebench-backend:"
CONNECT_S, POLL_S = 10, 0.2
PATIENCE_S = 30.0
"""How long a job waits for a worker to take the place of a lost one."""
AHEAD = 2
"""Jobs in the scheduler's memory, with their models, for each host."""


@dataclass(frozen=True)
class HostJob:
    entry: SuiteEntry
    host: str | None = None

    @property
    def label(self) -> str:
        return f"{self.entry.label}@{self.host}" if self.host else self.entry.label


class Declare(distributed.WorkerPlugin):  # type: ignore[misc]
    name = "shapebench"

    async def setup(self, worker: Any) -> None:
        await worker.set_resources(**await asyncio.to_thread(_resources))
        # The scheduler reconsiders tasks that fit no worker only when one starts to run.
        if worker.status == distributed.Status.running:
            worker.status = distributed.Status.paused
            worker.status = distributed.Status.running


class Cluster:
    def __init__(self, client: Any, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self._at_first = self._offers()

    def hosts(self) -> list[str]:
        names = {name for offer in self._offers() for name in offer if name.startswith(HOST)}
        return sorted(name.removeprefix(HOST) for name in names)

    def run(self, jobs: Sequence[HostJob]) -> Iterator[tuple[HostJob, Result]]:
        """Each job's result, as it finishes."""
        waiting, most = list(jobs), AHEAD * max(1, len(self.hosts()))
        running: dict[Any, tuple[HostJob, set[str], float]] = {}
        while waiting or running:
            while waiting and len(running) < most:
                job = waiting.pop(0)
                try:
                    needs = self._needs(job)
                    running[self._submit(job, needs)] = job, needs, time.monotonic()
                except Error as error:
                    yield job, failed(job.label, error.in_one_line())
            time.sleep(POLL_S)
            offers = self._offers()
            for future, (job, needs, last_seen) in list(running.items()):
                if not future.done() and any(needs <= offer for offer in offers):
                    running[future] = job, needs, time.monotonic()
                    continue
                over = future.done() or time.monotonic() - last_seen > PATIENCE_S
                if over and (result := _outcome(job, future)) is not None:
                    del running[future]
                    yield job, result

    def _needs(self, job: HostJob) -> set[str]:
        """With --each-host, a host that lacks a backend says so in that backend's row."""
        if job.host:
            return {MEASURING, HOST + job.host}
        names = _backend_names(job.entry.keywords.get("backend"))
        needs = {MEASURING, *(BACKEND + name for name in names)}
        if not any(needs <= offer for offer in [*self._at_first, *self._offers()]):
            cause = f"no host has {'all of ' * (len(names) > 1)}{listing(sorted(names))}"
            raise Error(cause, "Rows that are compared stay on one host: install them together.")
        return needs

    def _submit(self, job: HostJob, needs: Collection[str]) -> Any:
        self._progress(f"Sending {job.label}")
        # As part of the task, unlike scattered data, the files outlive a worker.
        resources = dict.fromkeys(needs, 1)
        packed = job.entry.packed()
        return self._client.submit(_measure, packed, job.label, resources=resources, pure=False)

    def _offers(self) -> list[set[str]]:
        if self._client.status != "running":
            raise Error("the scheduler is gone", "Start it again, and go on with --resume.")
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return [set(worker["resources"]) for worker in workers]


@contextlib.contextmanager
def connect(address: str, progress: Progress) -> Iterator[Cluster]:
    progress(f"Connecting to {address}")
    # Sending whole models is the point, so Dask's warning about large tasks is not wanted.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            remedy = "Start one with `dask scheduler`, and give its address: tcp://HOST:8786."
            raise Error(f"no Dask scheduler answers at {address}", remedy) from error
        with client:
            _prepare(client, address)
            yield Cluster(client, progress)


def _prepare(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=CONNECT_S)
    except TimeoutError:
        raise Error(
            f"{address} has no workers", f"Start one with `dask worker {address}`."
        ) from None
    ours = metadata.version("shapebench")
    found = client.run(metadata.version, "shapebench", on_error="return")
    versions = {f"the worker {worker}": version for worker, version in found.items()}
    try:  # The scheduler unpickles each task too.
        versions["the scheduler"] = client.run_on_scheduler(metadata.version, "shapebench")
    except metadata.PackageNotFoundError:
        versions["the scheduler"] = None
    for who, version in versions.items():
        if version != ours:
            has = f"shapebench {version}" if isinstance(version, str) else "no shapebench"
            raise Error(f"{who} has {has}", f"Install shapebench {ours} there.")
    client.register_plugin(Declare())


def _outcome(job: HostJob, future: Any) -> Result | None:
    """None if the result was lost with its worker, and is being computed again."""
    if not future.done():
        future.cancel()
        return failed(job.label, "its worker was lost, and no other can take it")
    try:
        return Result.model_validate_json(future.result(timeout=CONNECT_S))
    except TimeoutError:
        return None
    except Exception as error:  # Such as a job that has killed one worker after another.
        return failed(job.label, f"the cluster could not run it: {error}")


def _backend_names(typed: Texts) -> set[str]:
    """Not checked against this machine's backends, as only a worker may have them."""
    named = (text.partition(":")[0] for text in backend_texts(typed) if "python=" not in text)
    return {name.strip().lower() for name in named}


def _resources() -> dict[str, float]:
    found, _ = backends(())
    names = [BACKEND + each.spec.name.lower() for each in found if each.probe.can_build]
    return dict.fromkeys([MEASURING, HOST + host_name(), *names], 1)


def _measure(packed: PackedJob, label: str) -> str:
    # Dask's nanny sets this for its worker. Measured processes would inherit it, and fault their
    # freed pages back in on every call.
    os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)
    with _host_to_itself():
        return packed.run(label)


def _host_to_itself() -> FileLock:
    """A host may have several workers. The system frees the lock if its holder is killed."""
    name = f"shapebench-{quote(host_name(), safe='')}.lock"
    return FileLock(Path(tempfile.gettempdir(), name), mode=0o666)
