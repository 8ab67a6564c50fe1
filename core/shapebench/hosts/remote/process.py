"""A worker at the far end of a link."""

import contextlib
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, cast

from shapebench.hosts.host import HostError, Process
from shapebench.hosts.remote.channel import Frame
from shapebench.hosts.remote.link import Link


class RemoteProcess(Process):
    def __init__(self, link: Link, variables: Mapping[str, str], log: Path) -> None:
        self.link, self._log, self._status = link, log, cast(int | None, None)
        log.touch()
        self.number = link.listen(self._hear)
        self.stdout, self._replies = map(os.fdopen, os.pipe(), ("rb", "wb"))
        self.stdin = cast(IO[bytes], _Requests(link, self.number))
        self.pid = link.call(int, "spawn", worker=self.number, variables=variables)

    def exit_status(self) -> int | None:
        self.link.check()  # That is no fault of the row's.
        return self._status

    def suspend(self) -> None:
        self.link.call(object, "suspend", worker=self.number)

    def resume(self) -> None:
        self.link.tell("resume", worker=self.number)

    def end(self) -> None:
        with contextlib.suppress(HostError):  # The agent has then ended them all.
            self.link.call(object, "end", worker=self.number)
        self.link.forget(self.number)
        self._status = -9 if self._status is None else self._status
        self._replies.close()

    def _hear(self, frame: Frame, data: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # It has just been ended.
            if frame["kind"] == "data":
                self._replies.write(data)
                self._replies.flush()
            elif frame["kind"] == "log":
                with self._log.open("ab") as log:
                    log.write(data)
            else:
                self._status = int(frame["status"])


class NeverStarted(Process):
    """Its interpreter is unusable, which costs only the backends that name it."""

    def __init__(self, why: str, log: Path) -> None:
        log.write_text(why, encoding="utf-8")
        self.pid, self.stdin, self.stdout = 0, io.BytesIO(), io.BytesIO()

    def exit_status(self) -> int:
        return 1

    def suspend(self) -> None: ...

    def resume(self) -> None: ...

    def end(self) -> None: ...


class _Requests(io.RawIOBase):
    def __init__(self, link: Link, worker: int) -> None:
        self._link, self._worker = link, worker

    def write(self, data: Any) -> int:
        self._link.tell("write", bytes(data), worker=self._worker)
        return len(data)
