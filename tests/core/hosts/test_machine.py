from types import SimpleNamespace

import pytest

from shapebench.hosts import machine as host


def machine(root, monkeypatch, files):
    """Four cores of two hardware threads each."""
    monkeypatch.setattr(host, "allowed_cpus", lambda: set(range(8)))
    for cpu in range(8):
        place = f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        files[place] = f"{cpu % 4},{cpu % 4 + 4}"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 4),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000"}, 4),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "250000 100000"}, 2),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/docker/x",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            3,
        ),
    ],
)
def test_usable_cores_are_physical_and_within_the_container(tmp_path, monkeypatch, files, cores):
    assert host.usable_cores(machine(tmp_path, monkeypatch, dict(files))) == cores


MB = 2**20


@pytest.mark.parametrize(
    ("files", "free_mb"),
    [
        ({"memory.max": 200 * MB, "memory.current": 190 * MB}, 10),
        ({"memory.max": "max", "memory.high": 100 * MB, "memory.current": 60 * MB}, 40),
        ({"memory.high": 100 * MB, "memory.current": 120 * MB}, 0),
        (
            {
                "memory.max": 200 * MB,
                "memory.current": 190 * MB,
                "memory.stat": f"anon 5\nactive_file {20 * MB}\ninactive_file {30 * MB}",
            },
            60,
        ),
        (
            {
                "memory.limit_in_bytes": 200 * MB,
                "memory.usage_in_bytes": 190 * MB,
                "memory.stat": f"inactive_file 0\ntotal_inactive_file {30 * MB}",
            },
            40,
        ),
    ],
)
def test_free_memory_is_what_the_container_has_left(tmp_path, monkeypatch, files, free_mb):
    files = {f"sys/fs/cgroup/{name}": str(text) for name, text in files.items()}
    root = machine(tmp_path, monkeypatch, files | {"proc/self/cgroup": "0::/"})
    assert host.free_memory(root) == free_mb * MB


@pytest.mark.parametrize(
    ("quota", "inside_s", "busy"), [("max", 0, 0.8), ("200000", 0, 0.2), ("200000", 150, 1.5)]
)
def test_other_load_is_counted_against_the_quota(tmp_path, monkeypatch, quota, inside_s, busy):
    """For 100 seconds, each of 8 CPUs is 10% busy."""
    files = {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": f"{quota} 100000"}
    root = machine(tmp_path, monkeypatch, files | {"sys/fs/cgroup/cpu.stat": "usage_usec 0"})
    now = 0
    monkeypatch.setattr(host, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr("psutil.cpu_times", lambda percpu: [SimpleNamespace(user=now / 10)] * 8)
    meter, now = host.LoadMeter([], root), 100
    (root / "sys/fs/cgroup/cpu.stat").write_text(f"usage_usec {inside_s * 10**6}")
    assert meter.busy_cores() == pytest.approx(busy, abs=0.01)
