"""The artifact is an executable for this CPU, with the weights compiled in as constants."""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from shapebench.backend import (
    Backend,
    BuildJob,
    Feature,
    NoOptions,
    Notes,
    Probe,
    Resources,
    Session,
)
from shapebench_xla import runner


class Xla(Backend[NoOptions]):
    api_version = 1
    fork_safe = False
    # With symbolic shapes JAX compiles again at each new one, which is no dynamic build.
    features = frozenset({Feature.BRANCHES})
    opsets = range(18, 29)

    def probe(self) -> Probe:
        try:
            return Probe(metadata.version("jaxlib"))
        except metadata.PackageNotFoundError:
            return Probe.unavailable("JAX is not installed", "pip install jax")

    def build(self, job: BuildJob, out: Path) -> Notes:
        os.environ["JAX_PLATFORMS"] = "cpu"
        runner.import_jax(job.resources.threads)
        from shapebench_xla.compiler import compile_model

        names = [port.name for port in job.inputs]
        with (out / runner.EXECUTABLE).open("wb") as file:
            pickle.dump((names, compile_model(job)), file)
        return Notes(precision="fp32")

    def load(self, artifact: Path, resources: Resources) -> Session:
        return _Session(runner.open_model(artifact, resources.threads), resources.threads)

    def example(self, artifact: Path, resources: Resources) -> str:
        load = f"def load(folder: Path):\n    return open_model(folder, {resources.threads})\n"
        return f"{Path(runner.__file__).read_text(encoding='utf-8')}\n\n{load}"


class _Session(Session):
    def __init__(self, run: Callable[[Mapping[str, Any]], list[Any]], threads: int) -> None:
        self._run = run
        self.notes = Notes(precision="fp32", threads=threads)

    def run(self, feeds: Mapping[str, Any]) -> Sequence[Any]:
        return self._run(feeds)

    def sibling(self) -> Session:
        return self  # An executable holds no state between calls.
