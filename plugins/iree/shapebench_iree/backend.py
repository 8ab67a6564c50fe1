"""The artifact is a `.vmfb` module for this CPU, which holds the weights."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from shapebench.backend import (
    Backend,
    BuildJob,
    Feature,
    Notes,
    Probe,
    Resources,
    Session,
    Unsupported,
)
from shapebench_iree import runner

_TYPES = {"bool", "float16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64"}


@dataclass(frozen=True)
class Options:
    flags: tuple[str, ...] = field(
        default=(), metadata={"help": "more flags for iree-compile, joined by +"}
    )


class Iree(Backend[Options]):
    api_version = 1
    features = frozenset({Feature.DYNAMIC_SHAPES, Feature.BRANCHES, Feature.LOOPS})
    opsets = range(17, 24)

    def probe(self) -> Probe:
        runtime, compiler = _version("iree-base-runtime"), _version("iree-base-compiler")
        if not runtime:
            remedy = "pip install iree-base-compiler iree-base-runtime"
            return Probe.unavailable("IREE is not installed", remedy)
        if compiler != runtime:  # The runtime alone can still load an artifact.
            problem = f"IREE's compiler {runtime} is not installed"
            remedy = f"pip install iree-base-compiler=={runtime}"
            return Probe(runtime, can_build=False, problem=problem, remedy=remedy)
        return Probe(runtime)

    def build(self, job: BuildJob, out: Path) -> Notes:
        from shapebench_iree.compiler import compile_model

        for port in (*job.inputs, *job.outputs):
            if port.dtype not in _TYPES:
                raise Unsupported(f"'{port.name}' has the type {port.dtype}")
        compile_model(job.model, out / runner.MODULE, self.options.flags)
        ports = {
            "inputs": [port.name for port in job.inputs],
            "outputs": [port.dtype for port in job.outputs],
        }
        (out / runner.PORTS).write_text(json.dumps(ports), encoding="utf-8")
        return Notes(precision="fp32")

    def load(self, artifact: Path, resources: Resources) -> Session:
        if _pool(resources) > 1 and _pool_process() != os.getpid():
            raise Unsupported(
                "IREE's thread pool is gone, as this process was forked after its parent had "
                "loaded a model of several threads. Load it only after the fork, or build it "
                "with --threads 1."
            )
        return _Session(runner.open_model(artifact, _pool(resources)), resources.threads)

    def example(self, artifact: Path, resources: Resources) -> str:
        load = f"def load(folder: Path):\n    return open_model(folder, {_pool(resources)})\n"
        return f"{Path(runner.__file__).read_text(encoding='utf-8')}\n\n{load}"


@functools.cache
def _pool_process() -> int:
    """The process in which IREE's one pool has its threads."""
    return os.getpid()


def _pool(resources: Resources) -> int:
    """With a request for each thread, every caller computes by itself. Else all share a pool."""
    return 1 if resources.concurrency >= resources.threads else resources.threads


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return ""


class _Session(Session):
    def __init__(self, run: Callable[[Mapping[str, Any]], list[Any]], threads: int) -> None:
        self._run = run
        self.notes = Notes(precision="fp32", threads=threads)

    def run(self, feeds: Mapping[str, Any]) -> Sequence[Any]:
        return self._run(feeds)
