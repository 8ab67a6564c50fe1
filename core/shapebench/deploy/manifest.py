"""An artifact is a folder: `manifest.json`, and the backend's own files under `files/`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shapebench.backend import Notes, Resources, TensorSpec
from shapebench.deploy.versioned import UNREADABLE, read_versioned, write_versioned
from shapebench.errors import Error
from shapebench.files import files_in, sha256
from shapebench.serialization import from_json

VERSION = 1
"""A field may be added without a new version, if it has a default and a reader may ignore it."""
MANIFEST = "manifest.json"
FILES = "files"
REBUILD = "Build it again with `shapebench build`."


@dataclass(frozen=True)
class Manifest:
    backend: str
    options: Mapping[str, str]
    runtime_version: str
    device: str
    architecture: str
    instruction_sets: tuple[str, ...]
    """Empty if the artifact is not tied to the CPU that built it."""
    resources: Resources
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    notes: Notes
    build_s: float
    checksums: Mapping[str, str]
    """The SHA-256 of each of the backend's files."""

    def write(self, folder: Path) -> None:
        write_versioned(folder / MANIFEST, VERSION, self)

    @staticmethod
    def read(folder: Path) -> Manifest:
        path = folder / MANIFEST
        if not path.is_file():
            remedy = "Name a folder that `shapebench build` wrote."
            raise Error(f"{folder} is not an artifact: it has no {MANIFEST}", remedy)
        try:
            fields = read_versioned(path, VERSION)
            return from_json(Manifest, fields)
        except UNREADABLE as error:
            raise Error(f"the artifact is damaged: {path} cannot be read", REBUILD) from error

    def check_files(self, folder: Path) -> None:
        """Runtimes load damaged weights without a word, and then give wrong numbers."""
        for name, checksum in self.checksums.items():
            path = folder / FILES / name
            if not path.is_file() or sha256(path) != checksum:
                fault = "has changed" if path.is_file() else "is missing"
                raise Error(f"the artifact is damaged: {path} {fault}", REBUILD)


def checksums_of(folder: Path) -> dict[str, str]:
    files = folder / FILES
    return {path.relative_to(files).as_posix(): sha256(path) for path in files_in(files)}
