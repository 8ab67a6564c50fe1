"""The backend: what it takes, whether it works here, and the way to the compiler and runtime."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapebench.backend import Backend, BuildJob, Feature, Kernel, Notes, Probe, Resources, Session
from shapebench_tvm.options import TvmOptions

if TYPE_CHECKING:
    from numpy.typing import NDArray

TVM_VERSION = "0.27.0.post1"
INSTALL = f"pip install apache-tvm=={TVM_VERSION} apache-tvm-ffi==0.1.14.post1"
TUNING_PACKAGES = ("cloudpickle", "filelock", "psutil", "xgboost")


def installed_version() -> str | None:
    if not all(map(importlib.util.find_spec, ["tvm", "tvm_ffi"])):
        return None
    try:
        return metadata.version("apache-tvm")
    except metadata.PackageNotFoundError:
        return "of an unknown version"


def version_problem(version: str | None, any_will_do: bool = False) -> str | None:
    if version is None:
        return "Apache TVM is not installed"
    is_fit = any_will_do or version == TVM_VERSION
    return None if is_fit else f"TVM {version} is installed, not {TVM_VERSION}"


class Tvm(Backend[TvmOptions]):
    api_version = 1
    features = frozenset({Feature.DYNAMIC_SHAPES, Feature.BRANCHES})
    opsets = range(11, 24)

    def __init__(self, options: TvmOptions) -> None:
        super().__init__(options)
        if options.schedule == "shapebench":
            self.kernels_by = "shapebench"
        if options.schedule == "tuned":
            self.features, self.times_kernels = self.features - {Feature.DYNAMIC_SHAPES}, True

    def probe(self) -> Probe:
        version = installed_version()
        if problem := version_problem(version, any_will_do=not self.kernels_by):
            return Probe.unavailable(problem, INSTALL)
        assert version
        if self.times_kernels and not all(map(importlib.util.find_spec, TUNING_PACKAGES)):
            remedy = 'pip install "shapebench[tvm-tuning]"'
            problem = f"MetaSchedule needs {', '.join(TUNING_PACKAGES)}"
            return Probe(version, can_build=False, problem=problem, remedy=remedy)
        if (target := self.options.target) != "host":
            device = "C source" if target == "c" else target
            problem = f"the target, {device}, is not this machine"
            remedy = "Keep it with `shapebench build`, and link model.tar with your toolchain."
            return Probe(version, device, can_run=False, problem=problem, remedy=remedy)

        from shapebench_tvm import host

        if host.c_compiler() is None:
            problem = "no C compiler to link the model with"
            remedy = "Install gcc or clang, or name a compiler in the CC variable."
            if sys.platform == "win32":
                remedy = "Install both clang and MinGW's gcc, or set TVM_WIN_CC and TVM_WIN_TARGET."
            return Probe(version, can_build=False, problem=problem, remedy=remedy)
        return Probe(version)

    def describe_target(self) -> str | None:
        from shapebench_tvm.machine import Machine

        return None if self.times_kernels else Machine.of().described()

    def import_compiler(self) -> None:
        from shapebench_tvm.build import compiler

        compiler(self.options)

    def build(self, job: BuildJob, out: Path) -> Notes:
        from shapebench_tvm.build import build

        return build(job, self.options, out)

    def load(self, artifact: Path, resources: Resources) -> Session:
        from shapebench_tvm.session import TvmSession

        return TvmSession.open(artifact, resources)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        if self.options.schedule != "shapebench":
            return ()
        tiles = [{"tile_vectors": 2}, {"tile_vectors": 3}, {"tile_vectors": 4}, {"tile_rows": 4}]
        return [*tiles, {"prefetch": not self.options.prefetch}]

    def profile(
        self, artifact: Path, resources: Resources, feeds: Mapping[str, NDArray[Any]], calls: int
    ) -> Sequence[Kernel]:
        from shapebench_tvm.profile import profile

        return profile(artifact, resources, feeds, calls)

    def example(self, artifact: Path, resources: Resources) -> str | None:
        from shapebench_tvm import example, host

        if self.options.target != "host":
            return None
        return example.source(host.threads_per_request(resources))
