"""Running a suite's jobs on Dask distributed.

Each worker declares resources: one of `MEASURING`, its host's name, and its usable backends. Dask
then does the placing, and runs a lost worker's job again on another that has the same.
"""

import asyncio
import contextlib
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

from shapebench.errors import Error, listing
from shapebench.hosts.machine import host_name
from shapebench.progress import Progress
from shapebench.results.document import Result
from shapebench.tasks.steps.outcome import nothing_measured
from shapebench.tasks.suites.job import Job, PackedJob
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import Survey, choices_from

MEASURING, HOST, BACKEND = "shapebench", "shapebench-host:", "shapebench-backend:"
CONNECT_S, POLL_S = 10, 0.2
PATIENCE_S = 30.0
"""How long a job waits for a worker to take the place of a lost one."""
AHEAD = 2
"""Jobs in the scheduler's memory, with their models, for each host."""


@dataclass(frozen=True)
class HostJob:
    job: Job
    host: str | None = None

    @property
    def label(self) -> str:
        return f"{self.job.label}@{self.host}" if self.host else self.job.label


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

    def run(self, errands: Sequence[HostJob]) -> Iterator[tuple[HostJob, Result]]:
        """Each errand's result, as it finishes."""
        waiting, most = list(errands), AHEAD * max(1, len(self.hosts()))
        running: dict[Any, tuple[HostJob, set[str], float]] = {}
        while waiting or running:
            while waiting and len(running) < most:
                errand = waiting.pop(0)
                try:
                    needs = self._needs(errand)
                    running[self._submit(errand, needs)] = errand, needs, time.monotonic()
                except Error as error:
                    yield errand, nothing_measured(errand.label, error.in_one_line())
            time.sleep(POLL_S)
            offers = self._offers()
            for future, (errand, needs, last_seen) in list(running.items()):
                if not future.done() and any(needs <= offer for offer in offers):
                    running[future] = errand, needs, time.monotonic()
                    continue
                over = future.done() or time.monotonic() - last_seen > PATIENCE_S
                if over and (result := _outcome(errand, future)) is not None:
                    del running[future]
                    yield errand, result

    def _needs(self, errand: HostJob) -> set[str]:
        """With --each-host, a host that lacks a backend says so in that backend's row."""
        if errand.host:
            return {MEASURING, HOST + errand.host}
        names = _backend_names(errand.job.keywords.get("backend"))
        needs = {MEASURING, *(BACKEND + name for name in names)}
        if not any(needs <= offer for offer in [*self._at_first, *self._offers()]):
            cause = f"no host has {'all of ' * (len(names) > 1)}{listing(sorted(names))}"
            raise Error(cause, "Rows that are compared stay on one host: install them together.")
        return needs

    def _submit(self, errand: HostJob, needs: Collection[str]) -> Any:
        self._progress(f"Sending {errand.label}")
        # As part of the task, unlike scattered data, the files outlive a worker.
        resources = dict.fromkeys(needs, 1)
        parcel = errand.job.packed()
        return self._client.submit(_measure, parcel, errand.label, resources=resources, pure=False)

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
    for worker, version in client.run(metadata.version, "shapebench", on_error="return").items():
        if version != ours:
            has = f"shapebench {version}" if isinstance(version, str) else "no shapebench"
            raise Error(f"the worker {worker} has {has}", f"Install shapebench {ours} there.")
    client.register_plugin(Declare())


def _outcome(errand: HostJob, future: Any) -> Result | None:
    """None if the result was lost with its worker, and is being computed again."""
    if not future.done():
        future.cancel()
        return nothing_measured(errand.label, "its worker was lost, and no other can take it")
    try:
        return Result.model_validate_json(future.result(timeout=CONNECT_S))
    except TimeoutError:
        return None
    except Exception as error:  # Such as a job that has killed one worker after another.
        return nothing_measured(errand.label, f"the cluster could not run it: {error}")


def _backend_names(typed: str | Sequence[str] | None) -> set[str]:
    """Not checked against this machine's backends, as only a worker may have them."""
    texts = [typed] if isinstance(typed, str) else typed or ()
    named = (text.partition(":")[0] for text in texts if "python=" not in text)
    return {name.strip().lower() for text in named for name in text.split(",")}


def _resources() -> dict[str, float]:
    with WorkerPool() as pool:
        runtimes = Survey(pool, choices_from(None)).answers()
    backends = [BACKEND + each.choice.name.lower() for each in runtimes if each.probe.can_build]
    return dict.fromkeys([MEASURING, HOST + host_name(), *backends], 1)


def _measure(parcel: PackedJob, label: str) -> str:
    with _host_to_itself():
        return parcel.run(label)


def _host_to_itself() -> FileLock:
    """A host may have several workers. The system frees the lock if its holder is killed."""
    name = f"shapebench-{quote(host_name(), safe='')}.lock"
    return FileLock(Path(tempfile.gettempdir(), name), mode=0o666)
