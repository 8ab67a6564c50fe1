"""Artifacts by content: written atomically, shared by concurrent runs, and capped in size.

Whoever uses a folder holds a lease on it: a locked file, which the system unlocks when its holder
dies. Nothing with a live lease is evicted or cleared.
"""

import contextlib
import secrets
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock, Timeout

from shapebench.deploy.manifest import MANIFEST, Manifest
from shapebench.errors import Error
from shapebench.files import MB, RECEIVED, cache_cap_mb, cache_root, size_of

DRAFT = "draft-"
OPEN_FILES = 4096


@dataclass(frozen=True)
class CacheEntry:
    folder: Path
    size: int
    last_used: float


class Cache:
    """What is fetched stays in place until the `with` block ends."""

    def __init__(self) -> None:
        self.root, self._cap = cache_root(), cache_cap_mb() * MB
        self._artifacts, self._leases = self.root / "artifacts", self.root / "leases"
        for folder in (self._artifacts, self._leases):
            folder.mkdir(exist_ok=True)
        self._held: list[BaseFileLock] = []
        _allow_open_files()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for lease in self._held:
            lease.release()
        self.trim(self._cap)

    def fetch(self, key: str, build: Callable[[Path], None]) -> tuple[Path, bool]:
        """The artifact's folder, and whether it was there. If not, `build` fills a new one."""
        self._held.append(self._lease(key))
        folder = self._artifacts / key
        if _is_sound(folder):
            (folder / MANIFEST).touch()
            return folder, True
        draft = self._artifacts / (DRAFT + secrets.token_hex(8))
        lease = self._lease(draft.name)
        try:
            build(draft)
            with self._lock():
                if not _is_sound(folder):  # Else another run has just built the same.
                    shutil.rmtree(folder, ignore_errors=True)
                    draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            lease.release()
        self.trim(self._cap)
        return folder, False

    def backend_folder(self, name: str) -> Path:
        """Where a backend keeps what speeds up its later builds."""
        folder = self.root / "backends" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def entries(self) -> list[CacheEntry]:
        """The least recently used first."""
        found = []
        for folder in self._artifacts.iterdir():
            with contextlib.suppress(OSError):  # Another run may be changing it.
                stamp = folder / MANIFEST if (folder / MANIFEST).exists() else folder
                found.append(CacheEntry(folder, size_of(folder), stamp.stat().st_mtime))
        return sorted(found, key=lambda entry: entry.last_used)

    def trim(self, most_bytes: float) -> list[CacheEntry]:
        """Remove abandoned drafts, and artifacts that are not in use, down to a size."""
        with self._lock():
            in_use, entries, removed = self._in_use(), self.entries(), []
            total = sum(entry.size for entry in entries)
            for entry in entries:
                name = entry.folder.name
                if name not in in_use and (total > most_bytes or name.startswith(DRAFT)):
                    shutil.rmtree(entry.folder, ignore_errors=True)
                    total -= entry.size
                    removed.append(entry)
        return removed

    def clear(self) -> list[CacheEntry]:
        removed = self.trim(-1)
        if not self.entries():
            for name in ("backends", "checked", "hub", f"{RECEIVED}/files"):
                shutil.rmtree(self.root / name, ignore_errors=True)
        return removed

    def _lock(self) -> BaseFileLock:
        return FileLock(self.root / "lock")

    def _lease(self, name: str) -> BaseFileLock:
        with self._lock():
            lease = FileLock(self._leases / f"{name}.{secrets.token_hex(8)}", thread_local=False)
            lease.acquire()
        return lease

    def _in_use(self) -> set[str]:
        names = set()
        for path in self._leases.iterdir():
            try:
                with FileLock(path, timeout=0):
                    pass
                path.unlink(missing_ok=True)
            except Timeout:
                names.add(path.stem)
        return names


def _is_sound(folder: Path) -> bool:
    try:
        Manifest.read(folder).check_files(folder)
    except Error:
        return False
    return True


def _allow_open_files() -> None:
    """Each lease is one, and a terminal on macOS allows 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            wanted = min(OPEN_FILES, hard) if hard >= 0 else OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
