"""Putting artifacts together as a bundle, with equal files stored once."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shapebench.artifacts.builder import Artifact
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.manifest import FILES
from shapebench.deploy.routing import CloneShapes, Padding


@dataclass(frozen=True)
class Contents:
    fallback: Artifact
    clones: Sequence[tuple[CloneShapes, Artifact]] = ()
    padding: Padding | None = None

    @property
    def bundle(self) -> Bundle:
        return Bundle(tuple(c for c, _ in self.clones), self.padding if self.clones else None)

    @property
    def artifacts(self) -> list[Artifact]:
        return [self.fallback, *(artifact for _, artifact in self.clones)]

    @property
    def size(self) -> int:
        files = {
            checksum: artifact.folder / FILES / name
            for artifact in self.artifacts
            for name, checksum in artifact.manifest.checksums.items()
        }
        return sum(path.stat().st_size for path in files.values())

    def write(self, folder: Path) -> Artifact:
        """Repeated files are hard links, so a copy that does not keep those still works."""
        written: dict[str, Path] = {}
        for name, artifact in zip(self.bundle.folders(), self.artifacts, strict=True):
            (folder / name / FILES).mkdir(parents=True)
            artifact.manifest.write(folder / name)
            for file, checksum in artifact.manifest.checksums.items():
                target = folder / name / FILES / file
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(written[checksum], target)
                except (KeyError, OSError):
                    shutil.copy(artifact.folder / FILES / file, target)
                    written[checksum] = target
        self.bundle.write(folder)
        return Artifact(folder, self.fallback.manifest, self.size)
