"""The code that a remote host borrows for one command, so that nothing is installed there."""

import base64
import importlib.machinery
import importlib.util
import inspect
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from shapebench import scratch
from shapebench.backends import registry
from shapebench.backends.registry import BackendSpec
from shapebench.files import files_in
from shapebench.hosts.remote import bootstrap

GREETING = "shapebench is listening"
STUB = f'import sys;print("{GREETING}");exec(eval(sys.stdin.buffer.readline()))'
"""All that goes through a remote shell. It has nothing that one kind would read differently."""


def program(backends: Sequence[BackendSpec]) -> bytes:
    """The line that the stub waits for."""
    start = f"start({inspect.getsource(scratch)!r}, {_archive(backends)!r})"
    # A numpy.py in the folder where it starts must not replace NumPy.
    lines = ["sys.path[:] = filter(None, sys.path)", inspect.getsource(bootstrap), start]
    return ascii("\n".join(lines)).encode() + b"\n"


def _archive(backends: Sequence[BackendSpec]) -> str:
    """A plugin may build on another adapter, so those that are named as ours come along."""
    targets = {
        name: used
        for name, (used, *_) in registry.installed().items()
        if used.startswith("shapebench_")
    } | {each.name: each.target for each in backends}
    packages = {"shapebench", *(re.split("[.:]", target)[0] for target in targets.values())}
    points = [f"[{registry.ENTRY_POINTS}]", *(f"{n} = {t}" for n, t in targets.items())]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in (each for package in packages for each in _files(package)):
            archive.writestr(name, path.read_bytes())
        archive.writestr("lent-0.dist-info/METADATA", "Name: lent\nVersion: 0\n")
        archive.writestr("lent-0.dist-info/entry_points.txt", "\n".join(points))
    return base64.b64encode(buffer.getbuffer()).decode()


def _files(package: str) -> Iterator[tuple[str, Path]]:
    """None of a package with machine code, which must be installed there."""
    if not ((spec := importlib.util.find_spec(package)) and spec.origin):
        return
    top = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    paths = [path for path in files_in(top) or [top] if "__pycache__" not in path.parts]
    if not any(p.name.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)) for p in paths):
        yield from ((path.relative_to(top.parent).as_posix(), path) for path in paths)
