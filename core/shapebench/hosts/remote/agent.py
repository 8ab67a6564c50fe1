"""The far end of a link: it is the local host there, and passes on its workers' streams.

It ends, with all its workers, when the link closes or falls silent.
"""

import contextlib
import errno
import os
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shapebench.deploy import cpu
from shapebench.files import RECEIVED, plain_cache_location
from shapebench.hosts import machine
from shapebench.hosts.host import HostInfo
from shapebench.hosts.local import OWN_PYTHON, LocalHost
from shapebench.hosts.process import LocalProcess
from shapebench.hosts.remote import emulation
from shapebench.hosts.remote.channel import CHUNK, Channel, Frame
from shapebench.hosts.remote.fork_server import ForkServer
from shapebench.hosts.remote.store import Store
from shapebench.scratch import scratch_folder

IN_ORDER = ("start", "spawn", "write", "confine", "suspend", "resume", "append")
"""These are quick, and must not overtake one another. Any other call gets a thread."""
LAST_WORDS_S = 1
CANNOT_STORE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


@dataclass(frozen=True)
class Machine:
    info: HostInfo
    fast_cores: int


def serve(lent: Path) -> None:
    forks = ForkServer() if emulation.is_interpreted() else None
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for name in ("SIGTERM", "SIGHUP", "SIGINT"):
        signal.signal(getattr(signal, name, signal.SIGTERM), lambda *_: sys.exit(1))
    channel = Channel(sys.stdin.buffer, replies, threading.Event())
    with contextlib.ExitStack() as exits:
        agent = Agent(channel, lent, exits, forks)
        for frame, data in channel.frames():
            if frame["kind"] in IN_ORDER:
                agent.answer(frame, data)
            else:
                _in_background(agent.answer, frame, data)


class Agent:
    """Its methods, but for `answer`, are the calls that the parent makes."""

    _store: Store

    def __init__(
        self, channel: Channel, lent: Path, exits: contextlib.ExitStack, forks: ForkServer | None
    ) -> None:
        self._forks = forks
        self._channel, self._lent, self._exits, self._host = channel, lent, exits, LocalHost()
        self._workers: dict[int, _Relay] = {}
        self._meter: machine.LoadMeter | None = None
        self._place = lent

    def answer(self, frame: Frame, data: bytes) -> None:
        method, call = getattr(self, frame.pop("kind")), frame.pop("call", None)
        try:
            reply = {"result": method(*[data] * bool(data), **frame)}
        except OSError as error:
            reply = {
                "fault": error.strerror or str(error),
                "place": str(self._place) * (error.errno in CANNOT_STORE),
            }
        except Exception as error:
            reply = {"fault": f"{type(error).__name__}: {error}"}
        if call is not None:
            with contextlib.suppress(OSError):
                self._channel.send("reply", b"", call=call, **reply)

    def start(self, silence_s: float, cache_bytes: float) -> Machine:
        main = threading.get_ident()
        self._channel.keep_alive(silence_s, lambda: _interrupt(main))
        with contextlib.suppress(OSError, RuntimeError):  # With no home, nothing is kept.
            (place := plain_cache_location() / RECEIVED).mkdir(0o700, parents=True, exist_ok=True)
            self._place = place if os.access(place, os.W_OK) else self._lent
        scratch = self._exits.enter_context(scratch_folder(self._place))
        self._store = Store(self._place / "files", scratch, cache_bytes)
        self._store.trim()
        self._exits.callback(self._store.trim)
        self._exits.callback(self._end_all)
        info = replace(machine.describe(), remote=True)
        if emulation.is_emulated():  # /proc may then describe the machine beneath.
            info = replace(info, emulated=True, cpu="emulated", instruction_sets=cpu.detected())
        return Machine(info, machine.fast_cores())

    def free_memory(self) -> int:
        return self._host.free_memory()

    def spawn(self, worker: int, variables: Mapping[str, str]) -> int:
        paths = os.pathsep.join(filter(None, [str(self._lent), os.environ.get("PYTHONPATH")]))
        environment, log = (
            {**os.environ, **variables, "PYTHONPATH": paths},
            self._lent / str(worker),
        )
        if self._forks:
            process = self._forks.start(environment, log)
        else:
            process = LocalProcess.start(OWN_PYTHON, environment, log)
        self._workers[worker] = _Relay(worker, process, log, self._channel)
        return process.pid

    def write(self, data: bytes, worker: int) -> None:
        self._workers[worker].requests.put(data)

    def confine(self, worker: int, threads: int) -> None:
        self._host.confine(self._workers[worker].process, threads)

    def suspend(self, worker: int) -> None:
        if relay := self._workers.get(worker):
            relay.process.suspend()

    def resume(self, worker: int) -> None:
        self._workers[worker].process.resume()

    def end(self, worker: int) -> None:
        if relay := self._workers.get(worker):
            relay.requests.put(b"")
            relay.process.end()
            self._workers.pop(worker, None)

    def watch_load(self, pids: Sequence[int]) -> None:
        self._meter = machine.LoadMeter(pids)

    def busy_cores(self) -> float:
        assert self._meter
        return self._meter.busy_cores()

    def cache_pages(self, artifact: str, afresh: bool) -> None:
        self._host.cache_pages(Path(artifact), afresh)

    def missing(self, hashes: Sequence[str]) -> list[str]:
        return self._store.missing(hashes)

    def append(self, data: bytes, digest: str) -> None:
        self._store.append(digest, data)

    def finish(self, digest: str) -> bool:
        return self._store.finish(digest)

    def lay_out(self, files: Mapping[str, str], copied: Sequence[str]) -> Path:
        return self._store.lay_out(files, copied)

    def new_folder(self) -> Path:
        return self._store.new_folder()

    def adopt(self, folder: str) -> dict[str, tuple[str, int]]:
        return self._store.adopt(Path(folder))

    def check_space(self) -> None:
        self._store.check_space()

    def read(self, file: str, stream: int) -> None:
        with Path(file).open("rb") as source:
            while data := source.read(CHUNK):
                self._channel.send("data", data, stream=stream)

    def remove(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def _end_all(self) -> None:
        for worker in list(self._workers):
            self.end(worker)


class _Relay:
    """A worker's streams. Its log goes only with a reply, so that prints disturb no timing."""

    def __init__(self, stream: int, process: LocalProcess, log: Path, channel: Channel) -> None:
        self.process, self.requests = process, queue.SimpleQueue[bytes]()
        self._stream, self._channel, self._log, self._logged = stream, channel, log, 0
        _in_background(self._pass_requests)
        _in_background(self._watch, _in_background(self._pass_replies))

    def _pass_requests(self) -> None:
        """A worker that reads nothing must not block the agent."""
        for data in iter(self.requests.get, b""):
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def _pass_replies(self) -> None:
        with self.process.stdout as replies:
            for line in replies:
                self._pass_log()
                for start in range(0, len(line), CHUNK):
                    self._channel.send("data", line[start : start + CHUNK], stream=self._stream)

    def _watch(self, replies: threading.Thread) -> None:
        status = self.process.wait()
        replies.join(LAST_WORDS_S)  # A child of the worker's may hold the pipe open.
        self._pass_log()
        self._channel.send("exit", stream=self._stream, status=status)
        self._log.unlink()

    def _pass_log(self) -> None:
        if (size := self._log.stat().st_size) > self._logged:
            with self._log.open("rb") as log:
                log.seek(max(self._logged, size - CHUNK))
                self._channel.send("log", log.read(CHUNK), stream=self._stream)
                self._logged = log.tell()


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    def quietly() -> None:
        with contextlib.suppress(OSError, ValueError):  # A worker or the link has ended.
            work(*arguments)

    (thread := threading.Thread(target=quietly, daemon=True)).start()
    return thread


def _interrupt(thread: int) -> None:
    """It may be blocked in reading or writing."""
    if sys.platform == "win32":
        os._exit(1)  # The keepers end the workers.
    signal.pthread_kill(thread, signal.SIGTERM)
