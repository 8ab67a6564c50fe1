"""This machine: what it is, and what this process may use of it."""

import contextlib
import os
import platform
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import psutil

from shapebench.deploy import cpu
from shapebench.files import MB
from shapebench.results.document import Host

PACKAGES = ("shapebench", "numpy", "onnx", "onnx-ir")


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
        cores = min(len(allowed_cpus()), psutil.cpu_count(logical=False) or 1)
    for group in _control_groups(root, "cpu"):
        limit = _read(group / "cpu.max").split()
        quota, period = limit or (_read(group / f"cpu.cfs_{n}_us") for n in ("quota", "period"))
        if quota.isdigit() and period.isdigit():
            cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def free_memory(root: Path = Path("/")) -> int:
    free: int = psutil.virtual_memory().available
    for group in _control_groups(root, "memory"):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def host_name() -> str:
    """Containers on one machine have different names, so the user may say which it is."""
    return os.environ.get("SHAPEBENCH_HOST") or platform.node() or "host"


def describe_host() -> Host:
    return Host(
        id=host_name(),
        system=cpu.architecture(),
        cpu=cpu.cpuinfo("model name") or platform.processor() or platform.machine(),
        instruction_sets=list(cpu.instruction_sets()),
        cores=usable_cores(),
        memory_mb=round(psutil.virtual_memory().total / MB),
        python=platform.python_version(),
        packages={name: metadata.version(name) for name in PACKAGES},
    )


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
