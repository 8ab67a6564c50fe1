"""A remote host's files: kept by content in a bounded cache, and laid out as folders for workers.

A command links what it uses into a scratch folder of its own, so eviction takes nothing from it.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from shapebench.files import MB, files_in, sha256

WORTH_TRIMMING = 16 * MB
MOST_OF_DISK = 0.25


class Store:
    def __init__(self, cache: Path, scratch: Path, cap: float) -> None:
        """`scratch` is on the cache's file system."""
        self._cache, self._scratch, self._cap = cache, scratch, cap
        self._numbers = itertools.count()
        self._faults: dict[str, OSError] = {}

    def missing(self, hashes: Sequence[str]) -> list[str]:
        return [each for each in hashes if not self._hold(each)]

    def append(self, digest: str, data: bytes) -> None:
        """Nobody waits for this, so a fault is kept for `finish`."""
        try:
            with (self._scratch / f"{digest}.part").open("ab") as file:
                file.write(data)
        except OSError as error:
            self._faults.setdefault(digest, error)

    def finish(self, digest: str) -> bool:
        """Whether the file arrived as it was sent."""
        part = self._scratch / f"{digest}.part"
        if fault := self._faults.pop(digest, None):
            part.unlink(missing_ok=True)
            raise fault
        part.touch()
        if sha256(part) != digest:
            part.unlink()
            return False
        self._keep(part.rename(self._scratch / digest), digest)
        return True

    def lay_out(self, files: Mapping[str, str], copied: Collection[str]) -> Path:
        """A folder with these names and contents. Those that are not `copied` are hard links."""
        folder = self.new_folder()
        for name, digest in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copyfile if name in copied else _link)(self._scratch / digest, folder / name)
        return folder

    def new_folder(self) -> Path:
        (folder := self._scratch / f"folder-{next(self._numbers)}").mkdir()
        return folder

    def adopt(self, folder: Path) -> dict[str, tuple[str, int]]:
        """The hash and size of each file that a worker wrote, which now need never be sent."""
        found = {}
        for path in files_in(folder):
            self._keep(path, digest := sha256(path))
            found[path.relative_to(folder).as_posix()] = digest, path.stat().st_size
        return found

    def check_space(self) -> None:
        """Raises `OSError` if there is none to speak of."""
        try:
            (trial := self._scratch / f"trial-{next(self._numbers)}").write_bytes(bytes(MB))
        finally:
            trial.unlink(missing_ok=True)

    def trim(self) -> None:
        """The least recently used go first."""
        entries = []
        for path in self._cache.glob("*"):
            with contextlib.suppress(OSError):  # Another command may be trimming too.
                entries.append((path.stat().st_mtime, path.stat().st_size, path))
        total = sum(size for _, size, _ in entries)
        cap = min(self._cap, MOST_OF_DISK * (total + shutil.disk_usage(self._scratch).free))
        for _, size, path in sorted(entries):
            if total > cap:
                path.unlink(missing_ok=True)
                total -= size

    def _hold(self, digest: str) -> bool:
        held, kept = self._scratch / digest, self._cache / digest
        if held.exists():
            return True
        with contextlib.suppress(FileNotFoundError):
            _link(kept, held)
            # Runtimes load damaged weights without a word.
            if sha256(held) == digest:
                os.utime(kept)
                return True
            kept.unlink()
        held.unlink(missing_ok=True)
        return False

    def _keep(self, path: Path, digest: str) -> None:
        self._cache.mkdir(exist_ok=True)
        if not (self._cache / digest).exists():
            _link(path, draft := self._scratch / f"draft-{next(self._numbers)}")
            draft.replace(self._cache / digest)
        if path.stat().st_size > WORTH_TRIMMING:
            self.trim()


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no links.
        shutil.copyfile(source, target)
