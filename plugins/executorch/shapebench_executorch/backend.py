"""The artifact is a `.pte` program, with all that XNNPACK takes handed to it."""

import json
from collections.abc import Mapping, Sequence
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
from shapebench_executorch import runner


class ExecuTorch(Backend[NoOptions]):
    api_version = 1
    features = frozenset({Feature.BRANCHES})
    opsets = range(18, 29)

    def probe(self) -> Probe:
        try:
            metadata.version("torch")
            return Probe(metadata.version("executorch"))
        except metadata.PackageNotFoundError as error:
            remedy = "pip install torch==2.13.0 executorch==1.4.1"
            return Probe.unavailable(f"{error.name} is not installed", remedy)

    def build(self, job: BuildJob, out: Path) -> Notes:
        from shapebench_executorch.compiler import compile_model

        delegates, left_over = compile_model(job, out / runner.PROGRAM)
        names = [port.name for port in job.inputs]
        (out / runner.INPUTS).write_text(json.dumps(names), encoding="utf-8")
        listed = ", ".join(f"{name} ({count})" for name, count in left_over.most_common())
        remark = f"XNNPACK does not take these, so ExecuTorch's own kernels run them: {listed}."
        return Notes(
            precision="fp32",
            facts={"delegate_calls": str(delegates), "not_delegated": listed},
            remarks=(remark,) if left_over else (),
            tied_to_cpu=False,  # XNNPACK picks its kernels and packs the weights at each load.
        )

    def load(self, artifact: Path, resources: Resources) -> Session:
        return _Method(artifact, resources.threads)

    def example(self, artifact: Path, resources: Resources) -> str:
        load = f"def load(folder: Path):\n    return open_model(folder, {resources.threads})\n"
        return f"{Path(runner.__file__).read_text(encoding='utf-8')}\n\n{load}"


class _Method(Session):
    def __init__(self, artifact: Path, threads: int) -> None:
        self._run = runner.open_model(artifact, threads)
        self.notes = Notes(precision="fp32", threads=runner.limit_threads(threads))

    def run(self, feeds: Mapping[str, Any]) -> Sequence[Any]:
        return self._run(feeds)
