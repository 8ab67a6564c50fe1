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

from shapebench.hosts.host import Process

WINDOWS_KEEPER = """
import sys, psutil
child = psutil.Process(int(sys.argv[1]))
sys.stdin.read()
for process in [*child.children(recursive=True), child]:
    process.kill()
"""


class LocalProcess(Process):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self._child = self._start(command, environment, log)
        if sys.platform == "win32":
            keeper = [sys.executable, "-P", "-c", WINDOWS_KEEPER, str(self._child.pid)]
        else:
            keeper = ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self._child.pid}"]
        self._keeper = subprocess.Popen(
            keeper, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )
        assert self._child.stdin and self._child.stdout
        self.pid, self.stdin, self.stdout = self._child.pid, self._child.stdin, self._child.stdout
        self._ended = False

    def _start(
        self, command: Sequence[str], environment: Mapping[str, str], log: Path
    ) -> "subprocess.Popen[bytes]":
        # In a session of its own, Ctrl-C does not reach it and `fg` does not wake it.
        with log.open("ab") as errors:
            return subprocess.Popen(
                command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )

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
                    getattr(process, on_windows)()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, getattr(signal, name))
