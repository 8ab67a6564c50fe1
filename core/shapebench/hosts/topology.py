"""Which CPUs suit a runtime's threads: the fast cores of one NUMA node.

A parallel loop waits for its slowest thread, so a slow core or a remote node holds back the rest,
and some thread pools far more than others.
"""

import contextlib
import subprocess
from collections.abc import Collection
from pathlib import Path

CPUS = "sys/devices/system/cpu"
SPEEDS = {"cpu_capacity": 0.75, "cpufreq/cpuinfo_max_freq": 0.8}
"""Where Linux rates a CPU, and the share of the best rating below which it is of a slower kind.
Cores of one kind differ by up to a tenth, as the favoured ones turbo higher."""


def fast_cpus(allowed: Collection[int], root: Path) -> set[int]:
    """Those of the node that has most of them, with their hardware threads."""
    fast = _fastest_kind(set(allowed), root)
    lists = sorted(root.glob("sys/devices/system/node/node*/cpulist"))
    nodes = filter(None, (fast & _cpu_list(path) for path in lists))
    return max(nodes, key=lambda cpus: physical_cores(cpus, root) or len(cpus), default=fast)


def physical_cores(cpus: Collection[int], root: Path) -> int | None:
    siblings = {read(root / CPUS / f"cpu{n}/topology/thread_siblings_list") for n in cpus}
    return None if "" in siblings else len(siblings)


def apple_performance_cores() -> int | None:
    count = sysctl("hw.perflevel0.physicalcpu")  # Older systems lack the name.
    return int(count) if count.isdigit() else None


def sysctl(name: str) -> str:
    with contextlib.suppress(OSError):
        ran = subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, check=False)
        return ran.stdout.decode(errors="replace").strip()
    return ""


def read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _fastest_kind(cpus: set[int], root: Path) -> set[int]:
    # Only a hybrid Intel CPU has this list, of its P-cores.
    if performance := cpus & _cpu_list(root / "sys/devices/cpu_core/cpus"):
        return performance
    for name, share in SPEEDS.items():
        ratings = {n: read(root / CPUS / f"cpu{n}" / name) for n in cpus}
        if all(map(str.isdigit, ratings.values())):
            least = share * max(map(int, ratings.values()))
            if (fast := {n for n in cpus if int(ratings[n]) >= least}) != cpus:
                return fast
    return cpus


def _cpu_list(path: Path) -> set[int]:
    """Such as `0-3,8`."""
    spans = (span.split("-") for span in read(path).split(",") if span)
    return {n for ends in spans for n in range(int(ends[0]), int(ends[-1]) + 1)}
