"""One build: in a fresh worker, unless the cache has it."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

from shapebench.artifacts.cache import Cache
from shapebench.backend import BuildJob
from shapebench.backends.info import BackendInfo
from shapebench.backends.registry import PYTHON
from shapebench.deploy import manifest
from shapebench.deploy.manifest import FILES, Manifest
from shapebench.files import sha256, size_of
from shapebench.hosts.host import HostInfo
from shapebench.serialization import to_json
from shapebench.workers.messages import Build
from shapebench.workers.pool import WorkerPool


@dataclass(frozen=True)
class Artifact:
    folder: Path
    manifest: Manifest
    size: int
    key: str | None = None
    cached: bool = False

    def to_keep(self) -> "Artifact":
        """Where the workers ran is a fact about this machine, and not about the artifact."""
        typed = {key: value for key, value in self.manifest.options.items() if key != PYTHON}
        return dataclasses.replace(self, manifest=dataclasses.replace(self.manifest, options=typed))

    def remarking(self, remark: str) -> "Artifact":
        """With one more remark for its rows."""
        notes = self.manifest.notes
        notes = dataclasses.replace(notes, remarks=(*notes.remarks, remark))
        return dataclasses.replace(self, manifest=dataclasses.replace(self.manifest, notes=notes))


def cache_key(backend: BackendInfo, job: BuildJob, graph_hash: str, host: HostInfo) -> str:
    """Everything that can change what a build writes."""
    facts = {
        "manifest": manifest.VERSION,
        "graph": graph_hash,
        "job": dataclasses.replace(job, model=Path(), cache=None),
        "backend": [backend.spec.name, backend.spec.target, backend.source],
        "options": {name: option["value"] for name, option in backend.options.items()},
        "probe": [backend.probe.version, backend.probe.device],
        "cpu": [host.system, host.cpu, host.instruction_sets],
    }
    return hashlib.sha256(to_json(facts).encode()).hexdigest()[:32]


def build_artifact(
    pool: WorkerPool, cache: Cache, backend: BackendInfo, job: BuildJob, graph_hash: str
) -> Artifact:
    """Raises `WorkerError` if the backend declines or fails."""
    job = dataclasses.replace(
        job, cache=cache.backend_folder(backend.spec.name), target=backend.target
    )
    threads, host = job.resources.threads, pool.host.describe()

    def build(out: Path) -> None:
        own, spec = (
            (pool.local, backend.spec.without_python()) if job.target else (pool, backend.spec)
        )
        with own.host.receive(out) as folder, own.builder(spec, threads) as worker:
            worker.call(Build(own.put_job(job), folder))
        if job.target:
            _as_built_on(host, Manifest.read(out)).write(out)

    if not backend.ahead_of_time:
        build(folder := pool.folder("artifact"))
        return Artifact(folder, Manifest.read(folder), job.model.stat().st_size)
    graph_hash += "".join(map(sha256, pool.op_libraries))
    key = cache_key(backend, job, graph_hash, host)
    folder, cached = cache.fetch(key, build)
    return Artifact(folder, Manifest.read(folder), size_of(folder / FILES), key, cached)


def _as_built_on(host: HostInfo, built: Manifest) -> Manifest:
    """An emulator's instruction sets have other names than the device will give them."""
    is_tied = built.notes.tied_to_cpu and not host.emulated
    sets = host.instruction_sets if is_tied else ()
    return dataclasses.replace(built, architecture=host.system, instruction_sets=sets)
