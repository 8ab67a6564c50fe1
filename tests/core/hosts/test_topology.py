import os
import subprocess
from types import SimpleNamespace

import pytest

from shapebench.backends import reference
from shapebench.hosts import local, machine
from shapebench.workers.pool import WorkerPool

CPU = "sys/devices/system/cpu"


def each_cpu(name, values):
    return {f"{CPU}/cpu{number}/{name}": value for number, value in enumerate(values)}


def nodes(*lists):
    return {f"sys/devices/system/node/node{n}/cpulist": text for n, text in enumerate(lists)}


def frequencies(*mhz):
    return each_cpu("cpufreq/cpuinfo_max_freq", [1000 * each for each in mhz])


def capacities(*values):
    return each_cpu("cpu_capacity", values)


SMT = each_cpu("topology/thread_siblings_list", [f"{n % 4},{n % 4 + 4}" for n in range(8)])
TWO_SOCKETS = SMT | nodes("0-1,4-5", "2-3,6-7", "")
HYBRID = each_cpu("topology/thread_siblings_list", ["0-1", "0-1", "2-3", "2-3", 4, 5, 6, 7]) | {
    "sys/devices/cpu_core/cpus": "0-3"
}
QUOTA = {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "100000 100000"}
ALL = set(range(8))


@pytest.fixture
def mock(tmp_path, monkeypatch):
    def write(files, allowed=ALL):
        monkeypatch.setattr(machine, "allowed_cpus", lambda: allowed)
        for name, text in (each_cpu("topology/thread_siblings_list", range(8)) | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("files", "allowed", "cores", "cpus"),
    [
        (SMT, ALL, 4, ALL),
        (TWO_SOCKETS, ALL, 2, {0, 1, 4, 5}),
        (TWO_SOCKETS, {0, 4, 2, 3}, 2, {2, 3}),
        (TWO_SOCKETS | QUOTA, ALL, 1, {0, 1, 4, 5}),
        (HYBRID, ALL, 2, {0, 1, 2, 3}),
        (HYBRID, {4, 5, 6}, 3, {4, 5, 6}),
        (capacities(*[414] * 4, *[1024] * 4), ALL, 4, {4, 5, 6, 7}),
        (capacities(*[280] * 3, *[855] * 4, 1024), ALL, 5, {3, 4, 5, 6, 7}),
        (frequencies(5300, 5300, *[4900] * 6), ALL, 8, ALL),
        (capacities(*[1024] * 8) | frequencies(5100, 5000, *[3300] * 6), ALL, 2, {0, 1}),
        (frequencies(5100, 3300), ALL, 8, ALL),
    ],
)
def test_the_default_is_the_fast_cores_of_one_node(mock, files, allowed, cores, cpus):
    root = mock(files, allowed)
    assert (machine.fast_cores(root), machine.cpus_for(cores, root)) == (cores, cpus)


def test_more_threads_than_fast_cores_may_use_all(mock):
    assert machine.cpus_for(3, mock(TWO_SOCKETS)) == ALL


@pytest.mark.parametrize(("said", "cores"), [(b"4\n", 4), (b"", 8)])
def test_macos_is_asked_for_its_performance_cores(mock, monkeypatch, said, cores):
    monkeypatch.setattr(machine.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=said))
    assert machine.fast_cores(mock({})) == cores


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux has affinity")
def test_a_worker_is_kept_on_the_fast_cores(monkeypatch):
    fast = {max(os.sched_getaffinity(0))}
    monkeypatch.setattr(local, "_cpus_for", lambda *_: fast)
    with WorkerPool(local.LocalHost(), 60) as pool, pool.worker(reference.unoptimized()) as worker:
        assert os.sched_getaffinity(worker.process.pid) == fast
