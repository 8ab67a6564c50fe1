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
