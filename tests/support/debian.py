"""Debian's packages, unpacked into a folder. That needs no root, and starts no service."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

KEPT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shapebench-tests"


def unpacked(name, *packages, architecture=None):
    """With what they depend on; for our own architecture, only what the system lacks."""
    if (root := KEPT / name).exists():
        return root
    if not shutil.which("apt-get"):
        pytest.skip(f"{packages[0]} comes from Debian")
    work = KEPT / f"{name}-{os.getpid()}"
    for folder in ("lists/partial", "archives/partial"):
        (work / folder).mkdir(parents=True)
    options = {"Dir::State::Lists": work / "lists", "Dir::Cache": work, "Debug::NoLocking": 1}
    options["APT::Sandbox::User"] = "root"
    if architecture:
        options |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
        options["Dir::State::status"] = os.devnull
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
    install = ["install", "--download-only", "--reinstall", "--no-install-recommends", *packages]
    for words in (["update"], install):
        subprocess.run([*apt, *words], check=True)
    for archive in work.glob("archives/*.deb"):
        subprocess.run(["dpkg", "-x", archive, work / "root"], check=True)
    (work / "root").rename(root)
    shutil.rmtree(work)
    return root


def libraries(root):
    """For LD_LIBRARY_PATH."""
    return os.pathsep.join(map(str, root.glob(f"**/lib/{os.uname().machine}-linux-gnu")))
