"""What a worker does on request. Arguments and results are plain JSON values."""

import hashlib
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shapebench.arrays import Array, Arrays, load_sets, save_sets
from shapebench.backend import Backend, Kernel, Resources, Session
from shapebench.backends import registry
from shapebench.deploy import cpu
from shapebench.deploy.artifact import load, open_session
from shapebench.deploy.bundle import BUNDLE, FALLBACK
from shapebench.deploy.manifest import FILES, Manifest, checksums_of
from shapebench.files import files_in
from shapebench.workers import memory
from shapebench.workers.protocol import job_from
from shapebench.workers.timing import TimingLoop


class BundleSession(Session):
    """A bundle, timed as it is deployed: with its guards, its dispatch and its copies."""

    def __init__(self, folder: Path) -> None:
        self._model = load(folder)

    def run(self, feeds: Mapping[str, Array]) -> Sequence[Array]:
        return list(self._model.run(feeds).values())

    def close(self) -> None:
        self._model.close()


class Service:
    backend: Backend[Any]
    choice: registry.BackendSpec
    manifest: Manifest
    callers: TimingLoop
    requests: Sequence[Arrays] = ()
    meter: memory.Meter

    def use(self, choice: dict[str, Any]) -> None:
        """Comes first: names the backend for all later requests."""
        self.choice = registry.BackendSpec(**choice)
        self.backend = self.choice.create()

    def describe(self) -> dict[str, Any]:
        backend = self.backend
        return {
            "probe": backend.probe(),
            "features": sorted(feature.value for feature in backend.features),
            "opsets": [backend.opsets.start, backend.opsets.stop],
            "precision": backend.precision,
            "ahead_of_time": backend.ahead_of_time,
            "options": registry.describe_options(backend),
            "source": _source_digest(type(backend)),
        }

    def candidates(self) -> list[dict[str, str]]:
        changes = self.backend.candidates()
        return [{key: registry.as_typed(value) for key, value in c.items()} for c in changes]

    def build(self, job: dict[str, Any], out: str) -> None:
        work, folder, probe = job_from(job), Path(out), self.backend.probe()
        (folder / FILES).mkdir(parents=True)
        start = time.perf_counter()
        notes = self.backend.build(work, folder / FILES)
        seconds = time.perf_counter() - start
        Manifest(
            backend=self.choice.name,
            options=self.choice.options,
            runtime_version=probe.version,
            device=probe.device,
            architecture=cpu.architecture(),
            instruction_sets=cpu.instruction_sets() if notes.tied_to_cpu else (),
            resources=work.resources,
            inputs=work.inputs,
            outputs=work.outputs,
            notes=notes,
            build_s=seconds,
            checksums=checksums_of(folder),
        ).write(folder)

    def example(self, artifact: str, resources: dict[str, Any]) -> str | None:
        return self.backend.example(Path(artifact, FILES), Resources(**resources))

    def hold(self, requests: str) -> None:
        """Read the requests to time. Memory counts from here, so they are not charged."""
        self.requests = load_sets(Path(requests))
        self.meter = memory.Meter()

    def load(self, artifact: str) -> dict[str, Any]:
        self.unload()
        self.artifact = Path(artifact)
        self.is_bundle = is_bundle = (self.artifact / BUNDLE).exists()
        self.manifest = Manifest.read(self.artifact / FALLBACK if is_bundle else self.artifact)
        self.requests = [self._own_inputs(feeds) for feeds in self.requests]
        start = time.perf_counter()

        def session() -> Session:
            if is_bundle:
                return BundleSession(self.artifact)
            return open_session(self.artifact, self.manifest, self.backend)

        first, count = session(), self.manifest.resources.concurrency
        others = [first.sibling() or session() for _ in range(count - 1)]
        self.callers = TimingLoop([first, *others])
        return {"load_s": time.perf_counter() - start, "notes": first.notes}

    def unload(self) -> None:
        if hasattr(self, "callers"):
            for session in reversed(self.callers.sessions):
                session.close()
            del self.callers

    def warm_up(self, request: int, most_seconds: float) -> dict[str, Any]:
        feeds = self.requests[request]
        first = self.callers.block(None, [feeds], seconds=0)
        first_bytes = self._peak()
        call_ns, calls, stable = self.callers.warm_up(feeds, most_seconds)
        return {
            "first_call_ns": first.times_ns[0],
            "first_bytes": first_bytes,
            "warm_bytes": self._peak(),
            "warm_mapped_bytes": memory.mapped_from(self.artifact),
            "call_ns": call_ns,
            "calls": calls + 1,
            "stable": stable,
        }

    def block(self, previous: int, requests: list[int], seconds: float | None) -> dict[str, Any]:
        feeds = [self.requests[index] for index in requests]
        calls = self.callers.block(self.requests[previous], feeds, seconds)
        return {**vars(calls), "peak_bytes": self._peak()}

    def profile(self, artifact: str, calls: int) -> Sequence[Kernel] | None:
        """On the first of the requests that it holds."""
        self.manifest = Manifest.read(Path(artifact))
        feeds = self._own_inputs(self.requests[0])
        return self.backend.profile(Path(artifact, FILES), self.manifest.resources, feeds, calls)

    def memory(self) -> dict[str, float | None]:
        held = [session.device_mb() for session in self.callers.sessions]
        return {
            "peak_bytes": self._peak(),
            "mapped_bytes": memory.mapped_from(self.artifact),
            "device_mb": None if None in held else sum(filter(None, held)),
        }

    def compute(self, inputs: str, out: str) -> None:
        """Run each input set, on the sessions that are timed, and save the outputs."""
        sessions, specs = self.callers.sessions, self.manifest.outputs

        def outputs(number: int, feeds: Arrays) -> Arrays:
            before = {name: array.tobytes() for name, array in feeds.items()}
            results = list(sessions[number % len(sessions)].run(feeds))
            if len(results) != len(specs):
                raise RuntimeError(f"it returned {len(results)} outputs, not {len(specs)}")
            for name, data in before.items():
                if feeds[name].tobytes() != data:
                    raise RuntimeError(f"it changed its input '{name}'")
            return {s.name: np.asarray(result) for s, result in zip(specs, results, strict=True)}

        sets = map(self._own_inputs, load_sets(Path(inputs)))
        save_sets(Path(out), (outputs(number, feeds) for number, feeds in enumerate(sets)))

    def _peak(self) -> int:
        return self.meter.peak() - (memory.counted_again(self.artifact) if self.is_bundle else 0)

    def _own_inputs(self, feeds: Arrays) -> Arrays:
        """A workload serves several graphs, and an input that one has may be frozen in another."""
        return {spec.name: feeds[spec.name] for spec in self.manifest.inputs if spec.name in feeds}


def _source_digest(backend: type) -> str:
    """A hash of the adapter's code and its parents', so that an edit outdates cached builds."""
    packages = {ancestor.__module__.partition(".")[0] for ancestor in backend.__mro__}
    digest = hashlib.sha256()
    for name in sorted(packages - {"shapebench"} - sys.stdlib_module_names):
        module = sys.modules[name]
        folders = map(Path, getattr(module, "__path__", ()))
        paths = [path for folder in folders for path in files_in(folder) if path.suffix == ".py"]
        for path in paths or [Path(str(module.__file__))]:
            digest.update(path.read_bytes())
    return digest.hexdigest()
