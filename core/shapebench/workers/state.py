"""What a worker keeps from one request to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapebench.arrays import Array, Arrays
from shapebench.backend import Backend, Session
from shapebench.backends.registry import BackendSpec
from shapebench.containers import nest
from shapebench.deploy.artifact import load, open_session
from shapebench.deploy.bundle import BUNDLE, FALLBACK
from shapebench.deploy.manifest import Manifest
from shapebench.workers import memory
from shapebench.workers.timing import TimingLoop


class BundleSession(Session):
    """A bundle, timed as it is deployed: with its guards, its dispatch and its copies."""

    def __init__(self, folder: Path) -> None:
        self._model = load(folder)

    def run(self, feeds: Mapping[str, Array]) -> Sequence[Array]:
        return list(self._model.run(feeds).values())

    def close(self) -> None:
        self._model.close()


@dataclass(frozen=True)
class Program:
    """An artifact or a bundle."""

    folder: Path
    manifest: Manifest
    is_bundle: bool

    @staticmethod
    def read(folder: Path) -> "Program":
        is_bundle = (folder / BUNDLE).exists()
        return Program(folder, Manifest.read(folder / FALLBACK if is_bundle else folder), is_bundle)

    def open(self, backend: Backend[Any]) -> list[Session]:
        """A session for each request that will run at once."""

        def session() -> Session:
            if self.is_bundle:
                return BundleSession(self.folder)
            return open_session(self.folder, self.manifest, backend)

        first, count = session(), self.manifest.resources.concurrency
        return [first, *(first.sibling() or session() for _ in range(count - 1))]

    def own_inputs(self, feeds: Arrays) -> Arrays:
        """A workload serves several graphs, and an input that one has may be frozen in another."""
        return nest(self.manifest.inputs, feeds)


@dataclass(frozen=True)
class Running:
    program: Program
    loop: TimingLoop
    requests: Sequence[Arrays]


class WorkerState:
    def __init__(self) -> None:
        self.selected: tuple[BackendSpec, Backend[Any]] | None = None
        self.requests: Sequence[Arrays] = ()
        self.meter: memory.Meter | None = None
        self.loaded: Running | None = None

    @property
    def spec(self) -> BackendSpec:
        assert self.selected, "no backend is in use"
        return self.selected[0]

    @property
    def backend(self) -> Backend[Any]:
        assert self.selected, "no backend is in use"
        return self.selected[1]

    @property
    def running(self) -> Running:
        assert self.loaded, "no artifact is loaded"
        return self.loaded

    def unload(self) -> None:
        loaded, self.loaded = self.loaded, None
        for session in reversed(loaded.loop.sessions) if loaded else ():
            session.close()

    def peak_bytes(self) -> int:
        assert self.meter, "memory counts from when the requests are loaded"
        program = self.running.program
        shared = memory.counted_again(program.folder) if program.is_bundle else 0
        return self.meter.peak() - shared
