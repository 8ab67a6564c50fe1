"""Loading an artifact or a bundle to run it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from shapebench.backend import Backend, Session, Unsupported
from shapebench.backends import registry
from shapebench.deploy import cpu
from shapebench.deploy.bundle import BUNDLE, Bundle, damaged
from shapebench.deploy.generation.generator import Generator
from shapebench.deploy.generation.layout import GENERATOR, Layout
from shapebench.deploy.manifest import FILES, Manifest
from shapebench.deploy.model import Declined, Model, Source
from shapebench.deploy.self_check import check_expected
from shapebench.errors import Error, listing

BUILD_HERE = "Build it again on this machine"

_first_loaded_in: dict[str, int] = {}
"""The process, for each backend that is not fork-safe."""


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a folder that `shapebench build`, `specialize` or `generate` wrote.

    It can hold machine code: load only those that you trust.
    """
    root = Path(folder).absolute()
    if (root / GENERATOR).exists():
        layout = Layout.read(root)
        folders = [root / part.folder for part in layout.parts]
        manifests = [Manifest.read(each) for each in folders]
        layout.check(root, manifests)
        return Generator(layout, manifests, *_open_all(folders, manifests))
    is_bundle = (root / BUNDLE).exists()
    bundle = Bundle.read(root) if is_bundle else Bundle()
    folders = [root / name for name in bundle.folders()] if is_bundle else [root]
    manifests = [Manifest.read(each) for each in folders]
    for clone, manifest in zip(bundle.clones, manifests[1:], strict=True):
        if clone.shapes != {spec.name: spec.shape for spec in manifest.inputs}:
            raise damaged(root, "does not match its clones")
    sessions, sources = _open_all(folders, manifests)
    return Model(manifests[0], sessions, bundle, sources)


def _open_all(
    folders: Sequence[Path], manifests: Sequence[Manifest]
) -> tuple[list[Session], list[Source]]:
    with ExitStack() as on_failure:
        sessions, sources = [], []
        for each, manifest in zip(folders, manifests, strict=True):
            manifest.check_files(each)
            backend = registry.choose(manifest.backend).changed(manifest.options).create()
            sessions.append(_open_checked(each, manifest, backend))
            on_failure.callback(sessions[-1].close)
            check_expected(each, manifest, sessions[-1])
            can_inherit = backend.fork_safe and manifest.resources.threads == 1
            sources.append(Source(can_inherit, partial(_reopen, each, manifest, backend)))
        on_failure.pop_all()
    return sessions, sources


def open_session(folder: Path, manifest: Manifest, backend: Backend[Any]) -> Session:
    """The session beneath the guards, for an artifact that is known to be sound."""
    session = backend.load(folder / FILES, manifest.resources)
    if session.notes.precision not in (None, backend.precision):
        session.close()
        raise RuntimeError(f"it computes in {session.notes.precision}, not {backend.precision}")
    return session


def _open_checked(folder: Path, manifest: Manifest, backend: Backend[Any]) -> Session:
    _check_process(manifest, backend)
    _check_runtime(manifest, backend)
    _check_cpu(manifest)
    try:
        return open_session(folder, manifest, backend)
    except Unsupported as reason:
        raise Declined(str(reason)) from None


def _reopen(folder: Path, manifest: Manifest, backend: Backend[Any]) -> Session:
    _check_process(manifest, backend)
    try:
        manifest.check_files(folder)
    except Error:
        cause = f"a forked process must open {folder} again, but it has changed or is gone"
        raise Error(cause, "Keep it in place, or call shapebench.load after the fork.") from None
    return _open_checked(folder, manifest, backend)


def _check_process(manifest: Manifest, backend: Backend[Any]) -> None:
    name, process = manifest.backend, os.getpid()
    if not backend.fork_safe and _first_loaded_in.setdefault(name, process) != process:
        raise Error(
            f"{name} cannot run in a process that was forked after it had loaded a model",
            "Load it only after the fork, or use multiprocessing's 'spawn' start method.",
        )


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
