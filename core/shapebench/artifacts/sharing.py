"""Several artifacts in one folder, with equal files stored once."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from shapebench.artifacts.builder import Artifact
from shapebench.deploy.manifest import FILES


def size_together(artifacts: Iterable[Artifact]) -> int:
    files = {
        checksum: artifact.folder / FILES / name
        for artifact in artifacts
        for name, checksum in artifact.manifest.checksums.items()
    }
    return sum(path.stat().st_size for path in files.values())


def write_together(folder: Path, artifacts: Mapping[str, Artifact]) -> None:
    """Repeated files are hard links, so a copy that does not keep those still works."""
    written: dict[str, Path] = {}
    for name, artifact in artifacts.items():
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
