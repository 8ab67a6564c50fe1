"""Whether this process is emulated."""

import contextlib
from pathlib import Path

from shapebench.deploy import cpu


def is_interpreted() -> bool:
    """By qemu-user, Valgrind or their like, which disguise only the first of these links."""
    with contextlib.suppress(OSError):
        return Path("/proc/self/exe").readlink() != Path("/proc/thread-self/exe").readlink()
    return False


def is_emulated() -> bool:
    return is_interpreted() or "TCG" in cpu.cpuinfo("model name")  # qemu-system's name for itself.
