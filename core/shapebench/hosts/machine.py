"""This machine: what it is, and what this process may use of it."""

import contextlib
import functools
import math
import os
import platform
import time
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from shapebench.deploy import cpu
from shapebench.files import MB
from shapebench.hosts import topology, usage
from shapebench.hosts.host import HostInfo
from shapebench.hosts.topology import read

PACKAGES = ("shapebench", "numpy", "onnx", "onnx-ir")
SHORTEST_READING_S = 0.3
"""The system counts CPU time in ticks of 10 ms."""


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable_cores(root: Path = Path("/")) -> int:
    """The physical cores in the affinity mask, or fewer if a container's quota says so."""
    cores = topology.physical_cores(allowed_cpus(), root)
    if cores is None:
        cores = len(allowed_cpus())
        with contextlib.suppress(ImportError):  # A remote host need not have it.
            import psutil

            cores = min(cores, psutil.cpu_count(logical=False) or 1)
    return min([cores, *(max(1, int(quota)) for quota, _ in _quotas(root))])


def fast_cores(root: Path = Path("/")) -> int:
    """Those of the usable cores that are of the fastest kind, and of one NUMA node."""
    if platform.system() == "Darwin":
        fast = topology.apple_performance_cores()
    else:
        fast = topology.physical_cores(topology.fast_cpus(allowed_cpus(), root), root)
    return min(filter(None, [fast, usable_cores(root)]))


def cpus_for(threads: int, root: Path = Path("/")) -> set[int]:
    """Where a worker may run. Left free, it would stray to slow cores and away from its memory."""
    fast = topology.fast_cpus(allowed_cpus(), root)
    return fast if threads <= (topology.physical_cores(fast, root) or 0) else allowed_cpus()


def free_memory(root: Path = Path("/")) -> int:
    free = usage.memory(root)[1]
    for group in _control_groups(root, "memory"):
        # Past memory.high a process is not killed, but slowed to a crawl.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (limit := read(group / name)).isdigit():
                free = min(free, int(limit) - (_memory_used(group) or 0))
    return max(0, free)


def host_name() -> str:
    """Containers on one machine have different names, so the user may say which it is."""
    return os.environ.get("SHAPEBENCH_HOST") or platform.node() or "host"


@functools.cache
def versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in PACKAGES}
    return {name: each.version for name, each in found.items() if each}


@functools.cache
def _cpu_name() -> str:
    """Python calls every Apple chip "arm", and Linux gives an ARM core only its numbers."""
    if platform.system() == "Darwin" and (name := topology.sysctl("machdep.cpu.brand_string")):
        return name
    maker, part = cpu.cpuinfo("CPU implementer"), cpu.cpuinfo("CPU part")
    numbered = f"{platform.machine()} {maker}:{part}" if part else ""
    return cpu.cpuinfo("model name") or numbered or platform.processor() or platform.machine()


def describe() -> HostInfo:
    return HostInfo(
        id=host_name(),
        system=cpu.architecture(),
        cpu=_cpu_name(),
        instruction_sets=cpu.instruction_sets(),
        cores=usable_cores(),
        memory_mb=round(usage.memory()[0] / MB),
        python=platform.python_version(),
        packages=versions(),
    )


class LoadMeter:
    """The CPU time that others use on our cores, a hypervisor's other guests included."""

    def __init__(self, workers: Sequence[int], root: Path = Path("/")) -> None:
        quota, group = min(_quotas(root), default=(math.inf, None))
        # Under a quota, only that share of the CPUs that we may run on is ours.
        self._share = min(1.0, quota / len(allowed_cpus()))
        self._group = group if self._share < 1 else None
        self._root, self._ours = root, dict.fromkeys([os.getpid(), *workers], 0.0)
        self._start, self._others = time.monotonic(), self._others_s()

    def busy_cores(self) -> float:
        elapsed = max(time.monotonic() - self._start, SHORTEST_READING_S)
        machine, container = (
            (now - before) / elapsed
            for now, before in zip(self._others_s(), self._others, strict=True)
        )
        return max(0.0, machine * self._share, container)

    def _others_s(self) -> tuple[float, float]:
        """On all those CPUs, and within our container, where it comes out of our quota."""
        for pid, before in self._ours.items():
            self._ours[pid] = usage.process_s(pid) or before
        busy = usage.busy_s(allowed_cpus(), self._root)
        ours, inside = sum(self._ours.values()), _cpu_used_s(self._group) if self._group else None
        return busy - ours, 0.0 if inside is None else inside - ours


def _quotas(root: Path) -> Iterator[tuple[float, Path]]:
    """In CPUs, with the control group that sets each."""
    for group in _control_groups(root, "cpu"):
        limit = read(group / "cpu.max").split()
        quota, period = limit or (read(group / f"cpu.cfs_{n}_us") for n in ("quota", "period"))
        if quota.isdigit() and period.isdigit():
            yield int(quota) / int(period), group


def _cpu_used_s(group: Path) -> float | None:
    if (nanoseconds := read(group / "cpuacct.usage")).isdigit():
        return int(nanoseconds) / 1e9
    microseconds = _counters(group / "cpu.stat").get("usage_usec")
    return None if microseconds is None else microseconds / 1e6


def _memory_used(group: Path) -> int | None:
    """Without cached files, which the system gives up on demand."""
    used = read(group / "memory.current") or read(group / "memory.usage_in_bytes")
    if not used.isdigit():
        return None
    counters, kinds = _counters(group / "memory.stat"), ("active_file", "inactive_file")
    return max(0, int(used) - sum(counters.get(f"total_{k}", counters.get(k, 0)) for k in kinds))


def _counters(path: Path) -> dict[str, int]:
    lines = (line.partition(" ") for line in read(path).splitlines())
    return {name: int(value) for name, _, value in lines if value.isdigit()}


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in both of Linux's layouts."""
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each for each in [own, *own.parents])
