"""A child process that can be suspended, and that never outlives its parent.

Each has a keeper: a tiny process that waits for the parent's end of a pipe to close, then kills
the child with all of its own children. That also works when the parent is killed outright and
the child is suspended or hung, which a death signal or a watching thread does not.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, Self

from shapebench.hosts.host import Process

WINDOWS_KEEPER = """
import contextlib, sys, psutil
child = psutil.Process(int(sys.argv[1]))
sys.stdin.read()
for process in [*child.children(recursive=True), child]:
    with contextlib.suppress(psutil.Error):
        process.kill()
"""
# Apart from our terminal's group, Ctrl-C does not reach a process and `fg` does not wake it.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


class LocalProcess(Process):
    @classmethod
    def start(cls, command: Sequence[str], environment: Mapping[str, str], log: Path) -> Self:
        with log.open("ab") as errors:
            child = subprocess.Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=errors, env=environment, **APART
            )
        return cls(child)

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        """The child leads a process group."""
        self._child = child
        if sys.platform == "win32":
            keeper = [sys.executable, "-P", "-c", WINDOWS_KEEPER, str(self._child.pid)]
        else:
            keeper = ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self._child.pid}"]
        self._keeper = subprocess.Popen(keeper, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, **APART)
        assert self._child.stdin and self._child.stdout
        self.pid, self.stdin, self.stdout = self._child.pid, self._child.stdin, self._child.stdout
        self._ended = False

    def wait(self) -> int:
        return self._child.wait()

    def exit_status(self) -> int | None:
        return self._child.poll()

    def suspend(self) -> None:
        self._signal("SIGSTOP", on_windows="suspend")

    def resume(self) -> None:
        self._signal("SIGCONT", on_windows="resume")

    def end(self) -> None:
        self._signal("SIGKILL", on_windows="kill")
        self._ended = True  # The process's number may now be given to another.
        self._keeper.kill()
        for process in (self._keeper, self._child):
            process.wait()
            with contextlib.suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]

    def _signal(self, name: str, on_windows: str) -> None:
        if self._ended:
            return
        if sys.platform == "win32":
            import psutil

            with contextlib.suppress(psutil.Error):
                child = psutil.Process(self._child.pid)
                for process in [*child.children(recursive=True), child]:
                    with contextlib.suppress(psutil.Error):  # The others must still get it.
                        getattr(process, on_windows)()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, getattr(signal, name))
