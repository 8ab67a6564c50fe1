"""Whether this process is emulated, and workers that stay so."""

import contextlib
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from shapebench.deploy import cpu
from shapebench.hosts.process import LocalProcess


def is_interpreted() -> bool:
    """By qemu-user, Valgrind or their like, which disguise only the first of these links."""
    with contextlib.suppress(OSError):
        return Path("/proc/self/exe").readlink() != Path("/proc/thread-self/exe").readlink()
    return False


def is_emulated() -> bool:
    return is_interpreted() or "TCG" in cpu.cpuinfo("model name")  # qemu-system's name for itself.


class ForkedWorker(LocalProcess):
    """A new program would leave the emulator behind, or not start at all."""

    def _start(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> Any:
        return _Child(environment, log)


class _Child:
    """As much of `Popen` as a `LocalProcess` needs."""

    def __init__(self, environment: Mapping[str, str], log: Path) -> None:
        (requests, stdin), (stdout, replies) = os.pipe(), os.pipe()
        with log.open("ab") as errors:
            if not (pid := os.fork()):
                _serve((requests, replies, errors.fileno()), environment)
        os.setpgid(pid, pid)
        os.close(requests)
        os.close(replies)
        self.pid, self.stdin, self.stdout = pid, os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._status: int | None = None
        self._waiting = threading.Lock()

    def poll(self) -> int | None:
        return self._status

    def wait(self) -> int:
        with self._waiting:
            if self._status is None:
                self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            return self._status


def _serve(streams: Sequence[int], environment: Mapping[str, str]) -> NoReturn:
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        # Among the others are the pipes whose closing tells each keeper that the agent is gone.
        os.closerange(3, 1 + max(int(path.name) for path in Path("/proc/self/fd").iterdir()))
        os.environ.update(environment)
        runpy.run_module("shapebench.workers.main", run_name="__main__")
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)
