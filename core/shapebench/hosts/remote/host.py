"""A host at the far end of a command, with a link for each interpreter that backends name."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Self

from shapebench.backends.registry import PYTHON, BackendSpec
from shapebench.errors import Error
from shapebench.files import MB, cache_cap_mb, files_in
from shapebench.hosts import machine
from shapebench.hosts.host import Host, HostError, HostInfo, Process
from shapebench.hosts.remote import lending
from shapebench.hosts.remote.agent import Machine
from shapebench.hosts.remote.link import Link, Route, Unusable
from shapebench.hosts.remote.process import NeverStarted, RemoteProcess
from shapebench.hosts.remote.transfer import Transfer
from shapebench.progress import Progress

__all__ = ["RemoteHost", "Route"]

LONGEST_LOGIN_S = 120
SILENCE_S = 4, 60
"""A link counts as dropped after the command's timeout, within these bounds."""


class RemoteHost(Host):
    def __init__(
        self,
        route: Route,
        backends: Sequence[BackendSpec],
        python: str | None,
        timeout: float,
        weights_of: Callable[[Path], Sequence[str]],
        progress: Progress,
    ) -> None:
        """`python` serves the backends that name none. `weights_of` gives a model's other files."""
        self._route, self._backends, self._python = route, backends, python or "python3"
        self._timeout, self._weights_of, self._progress = timeout, weights_of, progress
        self._links: dict[str, Link | Unusable] = {}
        self._exits, self._lock = contextlib.ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        """The first interpreter that works serves for all that is not a worker."""
        self._program = lending.program(self._backends)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._exits.close)
            links = [self._link_for(backend) for backend in self._backends]
            working = [each for each in links if isinstance(each, Link)]
            if not working and isinstance(links[0], Unusable):
                raise links[0]
            on_failure.pop_all()
        self._link = working[0]
        self._files = Transfer(self._link, self._route.name, self._progress)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def describe(self) -> HostInfo:
        """The graphs are made here, so the versions that make them are ours."""
        info = self._machine.info
        numpy = {name: version for name, version in info.packages.items() if name == "numpy"}
        return replace(info, id=self._route.name, packages={**machine.versions(), **numpy})

    def cores(self) -> int:
        return self._machine.info.cores

    def fast_cores(self) -> int:
        return self._machine.fast_cores

    def confine(self, process: Process, threads: int) -> None:
        if isinstance(process, RemoteProcess):
            process.link.tell("confine", worker=process.number, threads=threads)

    def free_memory(self) -> int:
        return self._link.call(int, "free_memory")

    def spawn(self, backend: BackendSpec, variables: Mapping[str, str], log: Path) -> Process:
        if isinstance(link := self._link_for(backend), Link):
            return RemoteProcess(link, variables, log)
        return NeverStarted(link.cause, log)

    def put(self, path: Path) -> Path:
        if not path.is_dir():
            return self._files.put({path.name: path}) / path.name
        return self._files.put({each.relative_to(path).as_posix(): each for each in files_in(path)})

    def put_model(self, path: Path) -> Path:
        """Its weights are copies, as onnx refuses hard links."""
        weights = list(self._weights_of(path))
        for name in (name for name in weights if ".." in Path(name).parts or Path(name).anchor):
            cause = f"{path} keeps weights outside its folder, in {name}"
            raise Error(cause, "Save the model with its weights beside it.")
        files = {name: path.parent / name for name in (path.name, *weights)}
        return self._files.put(files, copied=weights) / path.name

    def receive(self, folder: Path) -> AbstractContextManager[Path]:
        return self._files.receive(folder)

    def cache_pages(self, artifact: Path, afresh: bool) -> None:
        self._link.call(object, "cache_pages", artifact=artifact, afresh=afresh)

    def watch_load(self, ours: Sequence[Process]) -> Callable[[], float]:
        self._link.call(object, "watch_load", pids=[process.pid for process in ours])
        return lambda: self._link.call(float, "busy_cores")

    def _link_for(self, backend: BackendSpec) -> Link | Unusable:
        python, (least, most) = backend.options.get(PYTHON, self._python), SILENCE_S
        with self._lock:
            if python not in self._links:
                self._exits.callback((link := Link(self._route, python)).close)
                try:
                    found = link.start(
                        Machine,
                        self._program,
                        wait_s=min(max(self._timeout, least), LONGEST_LOGIN_S),
                        silence_s=min(max(self._timeout, least), most),
                        cache_bytes=cache_cap_mb() * MB,
                    )
                    self._check_alike(found, python)
                    self._links[python] = link
                except Unusable as error:
                    self._links[python] = error
            return self._links[python]

    def _check_alike(self, found: Machine, python: str) -> None:
        """An interpreter may be a script that starts an emulator."""
        if not any(isinstance(link, Link) for link in self._links.values()):
            self._machine = found
        if len({(each.info.system, each.info.emulated) for each in (found, self._machine)}) > 1:
            cause = f"{self._route.name}: {python} runs on another CPU than the first interpreter"
            raise HostError(cause, "Give it a command of its own.")
