"""The artifact is an `.mlpackage`. It builds anywhere, and runs on macOS."""

import importlib
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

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
from shapebench_coreml import runner

_UNTRIED = "This plugin has never run a model on macOS: only its builds are tested."
_UNITS = {"cpu": "CPU_ONLY", "gpu": "CPU_AND_GPU", "all": "ALL"}


@dataclass(frozen=True)
class Options:
    units: Literal["cpu", "gpu", "all"] = field(
        default="cpu", metadata={"help": "the compute units that Core ML may use beside the CPU"}
    )


class CoreMl(Backend[Options]):
    api_version = 1
    fork_safe = False
    features = frozenset({Feature.BRANCHES})
    opsets = range(18, 29)

    def probe(self) -> Probe:
        try:
            version = metadata.version("coremltools")
        except metadata.PackageNotFoundError:
            return Probe.unavailable("coremltools is not installed", "pip install coremltools")
        if sys.platform == "darwin":
            try:
                importlib.import_module("coremltools.libcoremlpython")
            except ImportError as error:
                problem = f"coremltools cannot run models under this Python: {error}"
                remedy = "Use a version of Python that it has a wheel for."
                return Probe(version, "Core ML", True, False, problem, remedy, (_UNTRIED,))
            return Probe(version, "Core ML", remarks=(_UNTRIED,))
        problem, remedy = "Core ML runs only on macOS", "Run the same command on a Mac."
        return Probe(version, "Core ML", True, False, problem, remedy, (_UNTRIED,))

    def build(self, job: BuildJob, out: Path) -> Notes:
        from shapebench_coreml.compiler import compile_model

        remarks = compile_model(job.model, out / runner.PACKAGE)
        ports = {
            "inputs": [port.name for port in job.inputs],
            "outputs": [(port.dtype, port.shape) for port in job.outputs],
        }
        (out / runner.PORTS).write_text(json.dumps(ports), encoding="utf-8")
        return Notes(precision="fp32", remarks=remarks, tied_to_cpu=False)

    def load(self, artifact: Path, resources: Resources) -> Session:
        return _Model(artifact, _UNITS[self.options.units])

    def example(self, artifact: Path, resources: Resources) -> str:
        units = _UNITS[self.options.units]
        load = f"def load(folder: Path):\n    return open_model(folder, {units!r})\n"
        return f"{Path(runner.__file__).read_text(encoding='utf-8')}\n\n{load}"


class _Model(Session):
    notes = Notes(
        precision="fp32",
        remarks=(
            "Core ML has no thread limit: it may use every core.",
            "Its load time includes compiling the package.",
        ),
    )

    def __init__(self, artifact: Path, units: str) -> None:
        self._run = runner.open_model(artifact, units)

    def run(self, feeds: Mapping[str, Any]) -> Sequence[Any]:
        try:
            return self._run(feeds)
        except OverflowError as error:
            raise Unsupported(str(error)) from error
