"""All the workers and scratch files of one command."""

import itertools
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from shapebench.arrays import Arrays, load_sets, save_sets
from shapebench.backends.registry import BackendSpec
from shapebench.workers.client import Worker, WorkerError

DEFAULT_TIMEOUT_S = 600.0

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class WorkerPool:
    """Leaving the `with` block, in any way, ends every worker and removes every scratch file."""

    def __init__(self, timeout: float = DEFAULT_TIMEOUT_S) -> None:
        self.timeout = timeout
        self._scratch = Path(tempfile.mkdtemp(prefix="shapebench-"))
        self._numbers = itertools.count()
        self._workers: set[Worker] = set()
        self._lock = threading.Lock()
        self.closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_all()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def folder(self, purpose: str) -> Path:
        """A new, empty scratch folder."""
        path = self._scratch / f"{next(self._numbers)}-{purpose}"
        path.mkdir()
        return path

    def compute(self, worker: Worker, sets: Sequence[Arrays]) -> list[Arrays]:
        """The outputs of the artifact that a worker has loaded, for each input set."""
        folder = self.folder("compute")
        try:
            worker.call("compute", inputs=save_sets(folder / "in", sets), out=folder / "out")
            return load_sets(folder / "out")
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def start(self, choice: BackendSpec, threads: int = 1) -> Worker:
        with self._lock:
            if self.closed:
                raise WorkerError("failed", "interrupted")
            log = self._scratch / f"{next(self._numbers)}.log"
            worker = Worker(choice, threads, self.timeout, log)
            self._workers.add(worker)
            return worker

    def stop(self, worker: Worker) -> None:
        worker.end()
        with self._lock:
            self._workers.discard(worker)

    @contextmanager
    def worker(self, choice: BackendSpec, threads: int = 1) -> Iterator[Worker]:
        worker = self.start(choice, threads)
        try:
            yield worker
        finally:
            self.stop(worker)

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
