"""This machine: what it is, and what this process may use of it.

psutil is imported where it is needed, as `fix` needs none of it and must start quickly.
"""

import contextlib
import functools
import os
import platform
import time
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from shapebench.deploy import cpu
from shapebench.files import MB
from shapebench.hosts.host import HostInfo

PACKAGES = ("shapebench", "numpy", "onnx", "onnx-ir")
SHORTEST_READING_S = 0.3
"""The system counts CPU time in ticks of 10 ms."""


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable_cores(root: Path = Path("/")) -> int:
    """The physical cores in the affinity mask, or fewer if a container's quota says so."""
    siblings = {
        _read(root / f"sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list")
        for number in allowed_cpus()
    }
    cores = len(siblings)
    if "" in siblings:
        import psutil

        cores = min(len(allowed_cpus()), psutil.cpu_count(logical=False) or 1)
    for group in _control_groups(root, "cpu"):
        limit = _read(group / "cpu.max").split()
        quota, period = limit or (_read(group / f"cpu.cfs_{n}_us") for n in ("quota", "period"))
        if quota.isdigit() and period.isdigit():
            cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def free_memory(root: Path = Path("/")) -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    for group in _control_groups(root, "memory"):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def host_name() -> str:
    """Containers on one machine have different names, so the user may say which it is."""
    return os.environ.get("SHAPEBENCH_HOST") or platform.node() or "host"


@functools.cache
def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in PACKAGES}


def describe() -> HostInfo:
    import psutil

    return HostInfo(
        id=host_name(),
        system=cpu.architecture(),
        cpu=cpu.cpuinfo("model name") or platform.processor() or platform.machine(),
        instruction_sets=cpu.instruction_sets(),
        cores=usable_cores(),
        memory_mb=round(psutil.virtual_memory().total / MB),
        python=platform.python_version(),
        packages=_versions(),
    )


class LoadMeter:
    """The CPU time that others use on our cores, a hypervisor's other guests included."""

    def __init__(self, workers: Sequence[int]) -> None:
        self._ours = dict.fromkeys([os.getpid(), *workers], 0.0)
        self._start, self._others = time.monotonic(), self._others_s()

    def busy_cores(self) -> float:
        elapsed = max(time.monotonic() - self._start, SHORTEST_READING_S)
        return max(0.0, (self._others_s() - self._others) / elapsed)

    def _others_s(self) -> float:
        import psutil

        for pid in self._ours:
            with contextlib.suppress(psutil.Error):
                self._ours[pid] = sum(psutil.Process(pid).cpu_times()[:4])
        allowed = allowed_cpus()
        cpus = [t for number, t in enumerate(psutil.cpu_times(percpu=True)) if number in allowed]
        busy = sum(
            getattr(t, kind, 0) for t in cpus for kind in ("user", "nice", "system", "steal")
        )
        return busy - sum(self._ours.values())


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in both of Linux's layouts."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each for each in [own, *own.parents])


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""
