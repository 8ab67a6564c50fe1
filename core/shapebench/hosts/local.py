"""This machine, whose workers share the parent's files."""

import atexit
import contextlib
import functools
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shapebench.backends.registry import BackendSpec
from shapebench.hosts import machine
from shapebench.hosts.host import Host, HostInfo, Process
from shapebench.hosts.page_cache import cache_in_small_pages
from shapebench.hosts.process import LocalProcess

# Without -P, a numpy.py in the user's folder would replace NumPy.
OWN_PYTHON = [sys.executable, "-P", "-u", "-m", "shapebench.workers.main"]
_spares: list[tuple[Mapping[str, str], LocalProcess, Path]] = []


def start_spare(variables: Mapping[str, str]) -> None:
    """For a short command, whose worker can then start while the parent still imports."""
    handle, name = tempfile.mkstemp(prefix="shapebench-", suffix=".log")
    os.close(handle)
    atexit.register((log := Path(name)).unlink, missing_ok=True)
    _spares.append(
        (variables, LocalProcess.start(OWN_PYTHON, {**os.environ, **variables}, log), log)
    )


@functools.cache
def _cpus_for(threads: int, *_allowed: int) -> set[int]:
    """A large machine has hundreds of files to read."""
    return machine.cpus_for(threads)


class LocalHost(Host):
    def __init__(self, name: str | None = None) -> None:
        self._name, self._read_afresh = name, set[Path]()

    def describe(self) -> HostInfo:
        return replace(machine.describe(), id=self._name or machine.host_name())

    def cores(self) -> int:
        return machine.usable_cores()

    def fast_cores(self) -> int:
        return machine.fast_cores()

    def confine(self, process: Process, threads: int) -> None:
        if hasattr(os, "sched_setaffinity"):
            with contextlib.suppress(OSError):  # It has died, which its first reply will tell.
                os.sched_setaffinity(process.pid, _cpus_for(threads, *machine.allowed_cpus()))

    def free_memory(self) -> int:
        return machine.free_memory()

    def spawn(self, backend: BackendSpec, variables: Mapping[str, str], log: Path) -> Process:
        if backend.python is None and _spares and _spares[-1][0] == variables:
            with contextlib.suppress(IndexError, OSError):  # Another thread's, or a log in use.
                _, process, early_log = _spares.pop()
                early_log.replace(log)
                return process
        return LocalProcess.start(_command(backend), {**os.environ, **variables}, log)

    def put(self, path: Path) -> Path:
        return path.absolute()

    def receive(self, folder: Path) -> contextlib.AbstractContextManager[Path]:
        return contextlib.nullcontext(folder)

    def cache_pages(self, artifact: Path, afresh: bool) -> None:
        cache_in_small_pages(artifact, afresh and artifact not in self._read_afresh)
        if afresh:
            self._read_afresh.add(artifact)

    def watch_load(self, ours: Sequence[Process]) -> Callable[[], float]:
        return machine.LoadMeter([process.pid for process in ours]).busy_cores


def _command(backend: BackendSpec) -> list[str]:
    if backend.python is None:
        return OWN_PYTHON
    roots = {}
    for package in ("shapebench", re.split("[.:]", backend.target)[0]):
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            depth = 1 if spec.submodule_search_locations else 0
            roots[package] = str(Path(spec.origin).parents[depth])
    boot = Path(__file__).parents[1] / "workers" / "boot.py"
    return [backend.python, "-I", "-u", str(boot), json.dumps(roots)]
