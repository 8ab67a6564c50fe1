"""A worker's reading of its own memory."""

import contextlib
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

PROC = Path("/proc/self")


class Meter:
    """Resident memory above what the process held when the meter was made, in bytes."""

    def __init__(self) -> None:
        with contextlib.suppress(OSError):
            (PROC / "clear_refs").write_text("5")  # Forget the peak so far.
        self._base = _status("VmRSS") or _peak_without_proc()

    def peak(self) -> int:
        return max(0, (_status("VmHWM") or _peak_without_proc()) - self._base)


def mapped_from(folder: Path) -> int | None:
    """The resident bytes that are mapped from files in a folder, where the system tells."""
    files = _mapped_files(folder)
    return None if files is None else sum(max(names.values()) for names in files.values())


def counted_again(folder: Path) -> int:
    """A file that is mapped under several names is in memory once, and resident under each."""
    files = (_mapped_files(folder) or {}).values()
    return sum(sum(names.values()) - max(names.values()) for names in files)


def _mapped_files(folder: Path) -> dict[str, Counter[str]] | None:
    """Resident bytes, by inode and name."""
    place, files, found = f" {folder.resolve()}/", defaultdict[str, Counter[str]](Counter), None
    try:
        with (PROC / "smaps").open(errors="surrogateescape") as lines:
            for line in lines:
                if place in line:
                    found = line.split(maxsplit=5)[4:]
                elif found and line.startswith("Rss:"):
                    files[found[0]][found[1]] += 1024 * int(line.split()[1])
                    found = None
    except OSError:
        return None
    return files


def _status(key: str) -> int | None:
    try:
        found = re.search(rf"{key}:\s+(\d+) kB", (PROC / "status").read_text(errors="replace"))
    except OSError:
        return None
    return 1024 * int(found[1]) if found else None


def _peak_without_proc() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
