"""Under an emulator workers are forked, as a new program would leave it behind or not start.

They come from a process with one thread: after a fork of any other, qemu cannot start threads.
"""

import importlib
import json
import os
import signal
import socket
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from shapebench.hosts.process import LocalProcess

LONGEST_REQUEST = 2**20


class ForkServer:
    """Make it before any thread. It ends when this process does."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            _fork(lambda: self._serve(theirs))

    def start(self, environment: Mapping[str, str], log: Path) -> LocalProcess:
        (requests, stdin), (stdout, replies), (news, told) = os.pipe(), os.pipe(), os.pipe()
        with log.open("ab") as errors:
            streams = [requests, replies, errors.fileno(), told]
            socket.send_fds(self._socket, [json.dumps(environment).encode()], streams)
        for theirs in (requests, replies, told):
            os.close(theirs)
        child: Any = _Child(stdin, stdout, news)
        return LocalProcess(child)

    def _serve(self, requests: socket.socket) -> None:
        self._socket.close()
        for stream in (0, 1):  # The link.
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        importlib.import_module("shapebench.workers.messages")  # Once for all, as it is slow.
        while (request := socket.recv_fds(requests, LONGEST_REQUEST, 4))[0]:
            _fork(lambda: _watch(json.loads(request[0]), request[1]))
            for stream in request[1]:
                os.close(stream)


class _Child:
    """As much of `Popen` as a `LocalProcess` needs."""

    def __init__(self, stdin: int, stdout: int, news: int) -> None:
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._news, self._waiting = os.fdopen(news), threading.Lock()
        self.pid = int(self._news.readline())
        self._status: int | None = None

    def poll(self) -> int | None:
        return self._status

    def wait(self) -> int:
        with self._waiting:
            if self._status is None:
                with self._news:
                    self._status = int(self._news.readline() or 1)
            return self._status


def _watch(environment: Mapping[str, str], streams: Sequence[int]) -> None:
    """Start a worker, and tell its process id and then its exit status."""

    def work() -> None:
        for number, stream in enumerate(own):
            os.dup2(stream, number)
        for stream in streams:
            os.close(stream)
        os.environ.update(environment)
        importlib.import_module("shapebench.workers.main").main()

    *own, news = streams
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(pid := _fork(work), pid)
    for stream in own:
        os.close(stream)
    os.write(news, b"%d\n" % pid)
    os.write(news, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _fork(work: Callable[[], None]) -> int:
    """The child never returns into its parent's code."""
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
