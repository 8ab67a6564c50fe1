"""What a worker keeps from one request to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from shapebench.arrays import Arrays
from shapebench.backend import Backend, Session
from shapebench.backends.registry import BackendSpec
from shapebench.containers import nest
from shapebench.deploy.artifact import open_session
from shapebench.deploy.bundle import BUNDLE, FALLBACK
from shapebench.deploy.generation.layout import GENERATOR, Layout
from shapebench.deploy.manifest import Manifest
from shapebench.workers import memory
from shapebench.workers.sessions import (
    GOES_ON,
    LOGITS,
    BundleSession,
    GeneratorSession,
    StreamSession,
)
from shapebench.workers.timing import TimingLoop


@dataclass(frozen=True)
class Program:
    """An artifact, a bundle or a generator."""

    folder: Path
    manifest: Manifest
    kind: Literal["artifact", "bundle", "generator"]
    feed_back: Mapping[str, str] = field(default_factory=dict)
    """For inputs of an artifact, the outputs that they are fed from."""

    @staticmethod
    def read(folder: Path, feed_back: Mapping[str, str] | None = None) -> "Program":
        if (folder / BUNDLE).exists():
            return Program(folder, Manifest.read(folder / FALLBACK), "bundle")
        if not (folder / GENERATOR).exists():
            return Program(folder, Manifest.read(folder), "artifact", feed_back or {})
        step = Manifest.read(folder / Layout.read(folder).parts[-1].folder)
        return Program(folder, replace(step, outputs=(LOGITS,)), "generator")

    def open(self, backend: Backend[Any]) -> list[Session]:
        """A session for each request that will run at once."""

        def session() -> Session:
            if self.kind == "bundle":
                return BundleSession(self.folder)
            if self.kind == "generator":
                return GeneratorSession(self.folder, backend)
            own = open_session(self.folder, self.manifest, backend)
            places = {spec.name: place for place, spec in enumerate(self.manifest.outputs)}
            state = {places[output]: name for name, output in self.feed_back.items()}
            return StreamSession(own, state) if state else own

        first, count = session(), self.manifest.resources.concurrency
        return [first, *(first.sibling() or session() for _ in range(count - 1))]

    def own_inputs(self, feeds: Arrays) -> Arrays:
        """A workload serves several graphs, and an input that one has may be frozen in another."""
        if self.kind == "generator":
            return feeds
        marks = {GOES_ON: feeds[GOES_ON]} if self.feed_back and GOES_ON in feeds else {}
        return nest(self.manifest.inputs, feeds) | marks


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
        shared = memory.counted_again(program.folder) if program.kind != "artifact" else 0
        return self.meter.peak() - shared
