"""Putting artifacts together as a bundle, with equal files stored once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shapebench.artifacts.builder import Artifact
from shapebench.artifacts.sharing import notes_together, size_together, write_together
from shapebench.deploy.bundle import Bundle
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
        return size_together(self.artifacts)

    def write(self, folder: Path) -> Artifact:
        write_together(folder, dict(zip(self.bundle.folders(), self.artifacts, strict=True)))
        self.bundle.write(folder)
        notes = notes_together(self.fallback.manifest.notes, self.artifacts)
        return Artifact(folder, replace(self.fallback.manifest, notes=notes), self.size)
