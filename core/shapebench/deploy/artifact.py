"""Loading an artifact to run it."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapebench import registry
from shapebench.backend import Backend, Session, TensorSpec
from shapebench.deploy import cpu
from shapebench.deploy.guards import guard
from shapebench.deploy.manifest import FILES, Manifest
from shapebench.errors import Error, listing

BUILD_HERE = "Build it on this machine with `shapebench build`"


class Model:
    """A loaded artifact. Threads may share it; their calls take turns."""

    def __init__(self, manifest: Manifest, session: Session) -> None:
        self.inputs: tuple[TensorSpec, ...] = manifest.inputs
        self.outputs: tuple[TensorSpec, ...] = manifest.outputs
        self._session: Session | None = session
        self._lock = threading.Lock()

    def run(self, feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """The outputs by name. They are the caller's to keep."""
        arrays = guard(self.inputs, feeds)
        with self._lock:
            if self._session is None:
                raise Error("the model has been closed", "Load it again.")
            results = zip(self.outputs, self._session.run(arrays), strict=True)
            return {spec.name: np.array(result) for spec, result in results}

    def close(self) -> None:
        with self._lock:
            if self._session is not None:
                self._session.close()
            self._session = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(artifact: str | os.PathLike[str]) -> Model:
    """Open a folder that `shapebench build` wrote.

    An artifact can hold machine code: load only those that you trust.
    """
    folder = Path(artifact).absolute()
    manifest = Manifest.read(folder)
    manifest.check_files(folder)
    backend = registry.choose(manifest.backend).changed(manifest.options).create()
    _check_runtime(manifest, backend)
    _check_cpu(manifest)
    return Model(manifest, open_session(folder, manifest, backend))


def open_session(folder: Path, manifest: Manifest, backend: Backend[Any]) -> Session:
    """The session beneath the guards, for an artifact that is known to be sound."""
    session = backend.load(folder / FILES, manifest.resources)
    if session.notes.precision not in (None, backend.precision):
        session.close()
        raise RuntimeError(f"it computes in {session.notes.precision}, not {backend.precision}")
    return session


def _check_runtime(manifest: Manifest, backend: Backend[Any]) -> None:
    probe, name = backend.probe(), manifest.backend
    if not probe.can_run:
        raise Error(f"{name} cannot run here: {probe.problem}", probe.remedy)
    if probe.version != manifest.runtime_version:
        built_for = f"{name} {manifest.runtime_version}"
        cause = f"the artifact was built for {built_for}, and this is {probe.version}"
        raise Error(cause, f"{BUILD_HERE}, or install {built_for}.")
    if probe.device != manifest.device:
        cause = f"the artifact was built for {manifest.device}, and this is {probe.device}"
        raise Error(cause, f"{BUILD_HERE}.")


def _check_cpu(manifest: Manifest) -> None:
    if not manifest.notes.tied_to_cpu:
        return
    if manifest.architecture != cpu.architecture():
        cause = f"the artifact was built for {manifest.architecture}, not {cpu.architecture()}"
        raise Error(cause, f"{BUILD_HERE}.")
    if lacking := sorted(set(manifest.instruction_sets) - set(cpu.instruction_sets())):
        cause = f"the artifact was built for a CPU with {listing(lacking, 4)}, which this one lacks"
        raise Error(cause, f"{BUILD_HERE}.")
