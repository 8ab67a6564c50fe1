"""All the workers and scratch files of one command on one host."""

import itertools
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from shapebench.arrays import Arrays, load_sets, save_sets
from shapebench.backend import BuildJob
from shapebench.backends.registry import BackendSpec
from shapebench.hosts.host import Host
from shapebench.scratch import scratch_folder
from shapebench.workers.client import Worker, WorkerError
from shapebench.workers.messages import Compute, ImportCompiler, Load, UseBackend
from shapebench.workers.protocol import Fault, Request

NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# A worker imports NumPy before any adapter can limit its threads.
NUMPY_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def variables(threads: int) -> dict[str, str]:
    return NO_TELEMETRY | dict.fromkeys(NUMPY_THREADS, str(threads))


class WorkerPool:
    """Leaving the `with` block, in any way, ends every worker and removes every scratch file."""

    def __init__(
        self,
        host: Host,
        timeout: float,
        op_libraries: Sequence[Path] = (),
        local: "WorkerPool | None" = None,
    ) -> None:
        """`op_libraries` have the custom operators, which any model of the command may need.

        For a remote host, `local` is this machine's pool.
        """
        self.local = local or self
        self.host, self.timeout, self.op_libraries = host, timeout, tuple(op_libraries)
        self._exits = ExitStack()
        self._numbers = itertools.count()
        self._workers: set[Worker] = set()
        self._standing_by: dict[str, Worker] = {}
        self._lock = threading.Lock()
        self.closed = False

    def __enter__(self) -> Self:
        self._scratch = self._exits.enter_context(scratch_folder())
        self._exits.callback(self._end_all)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def folder(self, purpose: str) -> Path:
        """A new, empty scratch folder."""
        path = self._scratch / f"{next(self._numbers)}-{purpose}"
        path.mkdir()
        return path

    def put_job(self, job: BuildJob) -> BuildJob:
        """As a worker is to see it."""
        cache = job.cache if self.local is self else None
        model, libraries = self.host.put_model(job.model), self.put_libraries()
        return replace(job, model=model, op_libraries=libraries, cache=cache)

    def put_libraries(self) -> tuple[Path, ...]:
        return tuple(map(self.host.put, self.op_libraries))

    def put_sets(self, sets: Sequence[Arrays]) -> Path:
        return self.host.put(save_sets(self.folder("sets"), sets))

    def compute(
        self,
        worker: Worker,
        sets: Sequence[Arrays],
        request: Callable[[Path, Path], Request[None]] = Compute,
    ) -> list[Arrays]:
        """The outputs of the artifact that a worker has loaded, for each input set."""
        folder = self.folder("compute")
        try:
            with self.host.receive(folder / "out") as out:
                worker.call(request(self.host.put(save_sets(folder / "in", sets)), out))
            return load_sets(folder / "out")
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def run_artifact(
        self,
        backend: BackendSpec,
        artifact: Path,
        threads: int,
        sets: Sequence[Arrays],
        feed_back: Mapping[str, str] | None = None,
    ) -> list[Arrays]:
        """The same, in a fresh worker."""
        with self.worker(backend, threads) as worker:
            worker.send(Load(self.host.put(artifact), dict(feed_back or {})))
            return self.compute(worker, sets)

    def start(self, backend: BackendSpec, threads: int = 1) -> Worker:
        with self._lock:
            if self.closed:
                raise WorkerError(Fault("failed", "interrupted"))
            number = next(self._numbers)
            log = self._scratch / f"{number}.log"
            process = self.host.spawn(backend, variables(threads), log)
            self.host.confine(process, threads)  # Before a runtime is loaded and starts threads.
            worker = Worker(f"worker {number} ({backend})", process, self.timeout, log)
            self._workers.add(worker)
        worker.send(UseBackend(backend))
        return worker

    def stop(self, worker: Worker) -> None:
        worker.end()
        with self._lock:
            self._workers.discard(worker)

    @contextmanager
    def worker(self, backend: BackendSpec, threads: int = 1) -> Iterator[Worker]:
        worker = self.start(backend, threads)
        try:
            yield worker
        finally:
            self.stop(worker)

    def stand_by(self, backend: BackendSpec, worker: Worker) -> None:
        """Have a worker that has only probed get ready for the backend's first build."""
        worker.send(ImportCompiler())
        self._standing_by[str(backend)] = worker

    @contextmanager
    def builder(self, backend: BackendSpec, threads: int) -> Iterator[Worker]:
        """A worker for one build."""
        worker = self._standing_by.pop(str(backend), None) or self.start(backend, threads)
        try:
            yield worker
        finally:
            self.stop(worker)

    def stand_down(self) -> None:
        """End those that found nothing to build, lest they still be at work in a timing."""
        while self._standing_by:
            self.stop(self._standing_by.popitem()[1])

    def map(
        self, function: Callable[[Item], Outcome], items: Sequence[Item], at_once: int
    ) -> list[Outcome]:
        """Apply a function that waits on workers to each item, several at a time."""
        pool = ThreadPoolExecutor(max(1, at_once))
        try:
            return list(pool.map(function, items))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            self._end_all()  # Wakes the threads that still wait.
            raise
        finally:
            pool.shutdown()

    def _end_all(self) -> None:
        with self._lock:
            self.closed = True
            workers, self._workers = self._workers, set()
        for worker in workers:
            worker.end()
