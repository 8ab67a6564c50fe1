"""Loading an artifact or a bundle to run it."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from shapebench.backend import Backend, Session, Unsupported
from shapebench.backends import registry
from shapebench.deploy import cpu
from shapebench.deploy.bundle import BUNDLE, Bundle, damaged
from shapebench.deploy.manifest import FILES, Manifest
from shapebench.deploy.model import Declined, Model
from shapebench.deploy.self_check import check_expected
from shapebench.errors import Error, listing

BUILD_HERE = "Build it again on this machine"


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a folder that `shapebench build` or `shapebench specialize` wrote.

    It can hold machine code: load only those that you trust.
    """
    root = Path(folder).absolute()
    is_bundle = (root / BUNDLE).exists()
    bundle = Bundle.read(root) if is_bundle else Bundle()
    folders = [root / name for name in bundle.folders()] if is_bundle else [root]
    manifests = [Manifest.read(each) for each in folders]
    for clone, manifest in zip(bundle.clones, manifests[1:], strict=True):
        if clone.shapes != {spec.name: spec.shape for spec in manifest.inputs}:
            raise damaged(root, "does not match its clones")
    with ExitStack() as on_failure:
        sessions = []
        for each, manifest in zip(folders, manifests, strict=True):
            sessions.append(_open_checked(each, manifest))
            on_failure.callback(sessions[-1].close)
            check_expected(each, manifest, sessions[-1])
        on_failure.pop_all()
    return Model(manifests[0], sessions, bundle)


def open_session(folder: Path, manifest: Manifest, backend: Backend[Any]) -> Session:
    """The session beneath the guards, for an artifact that is known to be sound."""
    session = backend.load(folder / FILES, manifest.resources)
    if session.notes.precision not in (None, backend.precision):
        session.close()
        raise RuntimeError(f"it computes in {session.notes.precision}, not {backend.precision}")
    return session


def _open_checked(folder: Path, manifest: Manifest) -> Session:
    manifest.check_files(folder)
    backend = registry.choose(manifest.backend).changed(manifest.options).create()
    _check_runtime(manifest, backend)
    _check_cpu(manifest)
    try:
        return open_session(folder, manifest, backend)
    except Unsupported as reason:
        raise Declined(str(reason)) from None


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
