"""Temporary folders that a later run clears if their own run is killed."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK = ".shapebench-lock"
"""The owner holds a lock on this file. It holds the folder's name, which a copy would not match."""


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A folder for this user alone: in the temporary directory, or hidden in `parent`."""
    prefix = ".shapebench-" if parent else "shapebench-"
    parent = parent or Path(tempfile.gettempdir())
    _clear_abandoned(parent, prefix)
    folder, owner = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)), os.getpid()
    try:
        with (folder / LOCK).open("xb", buffering=0) as lock:
            # Signed only once it is locked, so that no other run finds it signed and free.
            if _take(lock.fileno()):
                lock.write(os.fsencode(folder.name))
            yield folder
    finally:
        if os.getpid() == owner:  # A forked child must leave it to its parent.
            _remove(folder)


def _take(descriptor: int) -> bool:
    """Try for a lock that the system frees when its holder dies."""
    if sys.platform == "win32":
        return False
    import fcntl  # Not filelock, which is slow to import and creates the file that it locks.

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _clear_abandoned(parent: Path, prefix: str) -> None:
    if sys.platform == "win32":
        return
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.startswith(prefix) and _is_abandoned(entry):
                    _remove(Path(entry))


def _is_abandoned(entry: os.DirEntry[str]) -> bool:
    if not entry.is_dir(follow_symlinks=False) or entry.stat().st_uid != os.geteuid():
        return False
    lock = os.open(Path(entry, LOCK), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        return os.read(lock, 256) == os.fsencode(entry.name) and _take(lock)
    finally:
        os.close(lock)


def _remove(folder: Path) -> None:
    """The lock goes last, so that a removal which is cut short is taken up again."""
    with suppress(OSError):
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != LOCK:
                path.unlink(missing_ok=True)
        if all(path.name == LOCK for path in folder.iterdir()):
            shutil.rmtree(folder)
