"""Several artifacts in one folder, with equal files stored once."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from shapebench.artifacts.builder import Artifact
from shapebench.backend import Notes, Offload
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


def notes_together(notes: Notes, artifacts: Iterable[Artifact]) -> Notes:
    """Those of one, made true of all. Python joins them, so they have no footprint of their own."""
    return replace(notes, offload=_offload_together(artifacts), footprint=None)


def _offload_together(artifacts: Iterable[Artifact]) -> Offload | None:
    """Their sum, so that no graph's fallback hides behind another's."""
    if not (every := [found for each in artifacts if (found := each.manifest.notes.offload)]):
        return None
    operators = sum((Counter(each.cpu_operators) for each in every), Counter[str]())
    return Offload(
        sum(each.cpu_nodes for each in every),
        sum(each.partitions for each in every),
        dict(operators.most_common()),
        tuple(dict.fromkeys(reason for each in every for reason in each.reasons)),
        all(each.allowed for each in every),
    )
