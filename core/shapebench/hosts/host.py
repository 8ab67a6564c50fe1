"""All that the parent may ask of the machine on which workers run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from shapebench.backends.registry import BackendSpec
from shapebench.errors import Error


@dataclass(frozen=True)
class HostInfo:
    id: str
    system: str
    cpu: str
    instruction_sets: tuple[str, ...]
    cores: int
    memory_mb: float
    python: str
    packages: Mapping[str, str]
    remote: bool = False
    emulated: bool = False

    @staticmethod
    def unknown(name: str) -> "HostInfo":
        return HostInfo(name, "", "", (), 0, 0, "", {})


class HostError(Error):
    """A host cannot be reached or used. That is no fault of any row's."""


class Process(ABC):
    """A worker's process, with any children of its own. It must never outlive the parent."""

    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]

    @abstractmethod
    def exit_status(self) -> int | None:
        """None while it lives. Negative for a signal."""

    @abstractmethod
    def suspend(self) -> None: ...

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def end(self) -> None: ...


class Host(ABC):
    @abstractmethod
    def describe(self) -> HostInfo: ...

    @abstractmethod
    def cores(self) -> int:
        """The physical cores that may be used."""

    @abstractmethod
    def fast_cores(self) -> int:
        """Those of them that are of the fastest kind, and of one NUMA node."""

    @abstractmethod
    def confine(self, process: Process, threads: int) -> None:
        """Keep a new worker on the fast cores, if its threads fit there and the system can."""

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def spawn(self, backend: BackendSpec, variables: Mapping[str, str], log: Path) -> Process:
        """Run `workers.main` with these variables added. Its standard error goes to `log`, here."""

    @abstractmethod
    def put(self, path: Path) -> Path:
        """Where workers can read a file or a folder of ours."""

    def put_model(self, path: Path) -> Path:
        """The same for a model with its weights."""
        return self.put(path)

    @abstractmethod
    def receive(self, folder: Path) -> AbstractContextManager[Path]:
        """Where a worker can write what is to be in our `folder` once the block ends."""

    @abstractmethod
    def cache_pages(self, artifact: Path, afresh: bool) -> None:
        """Bring an artifact that was `put` into the page cache, the same way each time.

        `afresh` drops it from there first, once in a command.
        """

    @abstractmethod
    def watch_load(self, ours: Sequence[Process]) -> Callable[[], float]:
        """Returns a function that gives how many cores other programs have kept busy since."""
