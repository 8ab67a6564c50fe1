"""Where our files go, writing them so that a failure loses nothing, and hashing them."""

import atexit
import functools
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shapebench.errors import Error, listing

MB = 2**20


def cache_location() -> Path:
    from platformdirs import user_cache_path  # Workers and deployments do without it.

    chosen = os.environ.get("SHAPEBENCH_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("shapebench")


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
    folder = tempfile.mkdtemp(prefix="shapebench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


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
    # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
    in_place = path.exists() and not path.is_file()
    target = path if in_place else path.resolve()
    draft = path if in_place else target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        yield draft
        if not in_place:
            draft.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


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
    draft, old = (target.with_name(f".{target.name}.{secrets.token_hex(4)}") for _ in range(2))
    try:
        draft.mkdir(parents=True)
        yield draft
        if target.exists():
            target.rename(old)
        draft.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise _cannot_write(folder, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _cannot_write(path: Path, error: OSError) -> Error:
    cause = f"cannot write {path}: {error.strerror or error}"
    return Error(cause, "Free some space, or choose another place.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def as_text_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    # Where lists are parted by semicolons, a spreadsheet would start a new cell at each.
    parts = " ".join(text.split()).split(";")
    return ";".join("'" * p.lstrip(' "').startswith(("=", "+", "-", "@")) + p for p in parts)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))
