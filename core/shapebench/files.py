"""Where our files go, writing them so that a failure loses nothing, and hashing them."""

import atexit
import functools
import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from shapebench.errors import Error, listing
from shapebench.scratch import scratch_folder

MB = 2**20
DEFAULT_CAP_MB = 10_240
RECEIVED = "received"
"""In the cache: what this machine was sent as another's host."""
# Control codes, what breaks a line or turns its direction, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def cache_location() -> Path:
    from platformdirs import user_cache_path  # Workers and deployments do without it.

    chosen = os.environ.get("SHAPEBENCH_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("shapebench")


def plain_cache_location() -> Path:
    """For a deployment or a remote host, which have only the standard library."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("SHAPEBENCH_CACHE") or caches / "shapebench").expanduser().absolute()


def cache_cap_mb() -> float:
    text = os.environ.get("SHAPEBENCH_CACHE_MB") or str(DEFAULT_CAP_MB)
    try:
        return float(text)
    except ValueError:
        raise Error(f"SHAPEBENCH_CACHE_MB is '{text}'", "Set it to a number.") from None


def cache_root() -> Path:
    """The cache's folder. If that cannot be written, one that lasts as long as this process."""
    root = cache_location()
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return _passing_cache()
    return root


@functools.cache
def _passing_cache() -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())


def check_writable(path: Path) -> None:
    """Refuse an output file before the long work, rather than after it."""
    if path.is_dir():
        raise Error(f"cannot write {path}: it is a folder", "Name a file.")
    if not path.parent.is_dir():
        raise Error(f"cannot write {path}: there is no folder {path.parent}", "Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise Error(f"cannot write {path}: permission denied", "Choose another place.")


def check_unread(path: Path, sources: Iterable[Path | None]) -> None:
    """An output must not take the place of what the command reads."""
    if any(source and path.resolve() == source.resolve() for source in sources):
        raise Error(f"cannot write {path}: this command reads it", "Name another file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is complete."""
    if path.exists() and not path.is_file():
        # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
        with _writing(path):
            yield path
    else:
        with replacing_together(path) as draft:
            yield draft


@contextmanager
def replacing_together(path: Path, *companions: Callable[[Path], Path]) -> Iterator[Path]:
    """Like `replacing`, for a file that names others beside it, as a model does its weights.

    The draft has the name of `path`. Each of `companions` gives such a file's path from the main
    one's, and those that were written beside the draft move with it.
    """
    if path.exists() and not path.is_file():
        raise Error(f"cannot write {path}: it is not a plain file", "Name a file.")
    target = path.resolve()
    with _writing(path), scratch_folder(target.parent) as scratch:
        draft = scratch / target.name
        if target.exists():
            draft.touch(0o600)
        yield draft
        moves = [(beside(draft), beside(target)) for beside in companions if beside(draft).exists()]
        for new, old in [*moves, (draft, target)]:
            _keep_access(new, old if old.exists() else target)
            new.replace(old)


def check_replaceable(folder: Path, marker: str, ours: Collection[str], keep: Path) -> None:
    """An output folder must be new, empty, or hold only what we wrote, its `marker` included."""
    if folder.exists() and not folder.is_dir():
        raise Error(f"cannot write {folder}: it is a file", "Name a folder.")
    if keep.resolve().is_relative_to(folder.resolve()):
        raise Error(f"cannot write {folder}: the model is in it", "Name another folder.")
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if names and (marker not in names or names - set(ours)):
        foreign = listing(sorted(names - set(ours) or names), 3)
        raise Error(f"cannot write {folder}: it holds {foreign}", "Name a new or empty folder.")
    nearest = next(place for place in folder.resolve().parents if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise Error(f"cannot write {folder}: {nearest} is not writable", "Choose another place.")


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` once it is complete."""
    target = folder.resolve()
    with _writing(folder):
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as scratch:
            draft, old = scratch / "new", scratch / "old"
            draft.mkdir(0o700 if target.exists() else 0o777)
            yield draft
            try:
                if target.exists():
                    _keep_access_within(draft, target)
                    target.rename(old)
                draft.rename(target)
            finally:
                if old.exists() and not target.exists():
                    old.rename(target)


def _keep_access_within(draft: Path, target: Path) -> None:
    """A file that is new to the folder is open to nobody who could read none of the old ones."""
    modes = [path.stat().st_mode for path in files_in(target)] or [0o777]
    widest = functools.reduce(int.__or__, modes, 0o700)
    for new in [*draft.rglob("*"), draft]:
        old = target / new.relative_to(draft)
        if new.is_symlink():
            continue
        if old.exists() and old.is_dir() == new.is_dir():
            _keep_access(new, old)
        elif new.is_file():
            new.chmod(stat.S_IMODE(new.stat().st_mode & widest))


def _keep_access(new: Path, old: Path) -> None:
    """Give `new` the owner, group, mode and access list of `old`, if there is one."""
    if sys.platform == "win32" or not old.exists():
        return
    was = old.stat()
    for owner, group in ((-1, was.st_gid), (was.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, owner, group)
    with suppress(PermissionError):  # Some file systems have no modes.
        shutil.copystat(old, new)
        os.utime(new)
        if new.stat().st_gid != was.st_gid:  # Another group gets what anyone had.
            new.chmod(was.st_mode & 0o707 | (was.st_mode & 0o007) << 3)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write {path}: {error.strerror or error}"
        raise Error(cause, "Free some space, or choose another place.") from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def printable(text: str, keep: str = "", mark: Callable[[str], str] = lambda _: "?") -> str:
    """Text for any report, with a mark for each control character that is not in `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else mark(found[0]), text)


def as_text_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    # Where lists are parted by semicolons, a spreadsheet would start a new cell at each.
    parts = printable(" ".join(text.split())).split(";")
    return ";".join("'" * p.lstrip(' "').startswith(("=", "+", "-", "@")) + p for p in parts)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))
