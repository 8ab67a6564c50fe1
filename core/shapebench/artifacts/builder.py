"""One build: in a fresh worker, unless the cache has it."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

from shapebench.artifacts.cache import Cache
from shapebench.backend import BuildJob
from shapebench.deploy import cpu, manifest
from shapebench.deploy.manifest import FILES, Manifest
from shapebench.files import size_of
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import BackendInfo
from shapebench.workers.protocol import encode


@dataclass(frozen=True)
class Artifact:
    folder: Path
    manifest: Manifest
    size: int
    key: str | None = None
    cached: bool = False


def cache_key(runtime: BackendInfo, job: BuildJob, graph_hash: str) -> str:
    """Everything that can change what a build writes."""
    facts = {
        "manifest": manifest.VERSION,
        "graph": graph_hash,
        "job": dataclasses.replace(job, model=Path(), cache=None),
        "backend": [runtime.choice.name, runtime.choice.target, runtime.source],
        "options": {name: option["value"] for name, option in runtime.options.items()},
        "probe": [runtime.probe.version, runtime.probe.device],
        "cpu": [cpu.architecture(), cpu.cpuinfo("model name"), cpu.instruction_sets()],
    }
    return hashlib.sha256(encode(facts)).hexdigest()[:32]


def build_artifact(
    pool: WorkerPool, cache: Cache, runtime: BackendInfo, job: BuildJob, graph_hash: str
) -> Artifact:
    """Raises `WorkerError` if the backend declines or fails."""
    job = dataclasses.replace(job, cache=cache.backend_folder(runtime.choice.name))

    def build(out: Path) -> None:
        with pool.worker(runtime.choice, job.resources.threads) as worker:
            worker.call("build", job=job, out=out)

    if not runtime.ahead_of_time:
        build(folder := pool.folder("artifact"))
        return Artifact(folder, Manifest.read(folder), job.model.stat().st_size)
    key = cache_key(runtime, job, graph_hash)
    folder, cached = cache.fetch(key, build)
    return Artifact(folder, Manifest.read(folder), size_of(folder / FILES), key, cached)
