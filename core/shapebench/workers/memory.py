"""A worker's reading of its own memory."""

import contextlib
import re
import sys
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
    place, total, inside = f" {folder.resolve()}/", 0, False
    try:
        with (PROC / "smaps").open(errors="surrogateescape") as lines:
            for line in lines:
                inside = inside or place in line
                if inside and line.startswith("Rss:"):
                    total, inside = total + 1024 * int(line.split()[1]), False
    except OSError:
        return None
    return total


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
