"""Memory and CPU time. On Linux they come from /proc, as a remote host need not have psutil."""

import contextlib
import os
import re
from collections.abc import Collection
from pathlib import Path

from shapebench.hosts.topology import read


def memory(root: Path = Path("/")) -> tuple[int, int]:
    """The total, and what is available, in bytes."""
    if found := re.findall(r"Mem(?:Total|Available):\s+(\d+)", read(root / "proc/meminfo")):
        return 1024 * int(found[0]), 1024 * int(found[-1])
    import psutil

    return psutil.virtual_memory().total, psutil.virtual_memory().available


def busy_s(cpus: Collection[int], root: Path) -> float:
    """What all programs have used of these CPUs, a hypervisor's other guests included."""
    if lines := re.findall(r"^cpu(\d+) (.*)", read(root / "proc/stat"), re.MULTILINE):
        ticks = [[*map(int, counts.split())] for number, counts in lines if int(number) in cpus]
        return sum(sum(each[:3] + each[7:8]) for each in ticks) / os.sysconf("SC_CLK_TCK")
    import psutil

    own = [times for number, times in enumerate(psutil.cpu_times(percpu=True)) if number in cpus]
    return sum(getattr(t, kind, 0) for t in own for kind in ("user", "nice", "system", "steal"))


def process_s(pid: int) -> float | None:
    """What a process has used, with its children. None once it is gone."""
    if Path("/proc/self/stat").exists():
        after_name = read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()
        return sum(map(int, after_name[11:15])) / os.sysconf("SC_CLK_TCK") if after_name else None
    import psutil

    with contextlib.suppress(psutil.Error):
        # In a Windows venv, the interpreter is the child of a launcher.
        process = psutil.Process(pid)
        children = [] if pid == os.getpid() else process.children(recursive=True)
        return float(sum(sum(each.cpu_times()[:4]) for each in (process, *children)))
    return None
