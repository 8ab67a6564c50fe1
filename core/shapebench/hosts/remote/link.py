"""The near end of a link: one process, such as ssh, that leads to one interpreter there."""

import contextlib
import itertools
import json
import logging
import re
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import IO, Any, TypeVar, cast

from shapebench.files import printable
from shapebench.hosts.host import HostError
from shapebench.hosts.remote.bootstrap import REFUSAL
from shapebench.hosts.remote.channel import LONGEST_LINE, Channel, Frame, Garbled
from shapebench.hosts.remote.lending import GREETING, STUB
from shapebench.hosts.remote.outbox import Outbox
from shapebench.serialization import from_json

CLOSING_S = 10
SSH_FAILED, NOT_FOUND = 255, (126, 127)
QUIET_LOGIN = "Make its login scripts read and print nothing unless the shell is interactive."

Reply = TypeVar("Reply")
Listener = Callable[[Frame, bytes], None]

logger = logging.getLogger(__name__)


class Unusable(HostError):
    """The host was reached, but this interpreter cannot serve. Another one may."""


@dataclass(frozen=True)
class Route:
    name: str
    prefix: Sequence[str]
    is_ssh: bool
    """What follows the prefix then goes to a shell, as one word."""

    def command(self, python: str) -> list[str]:
        if not self.is_ssh:
            return [*self.prefix, python, "-u", "-c", STUB]
        # Quoted, a tilde is plain text. A login starts in the home folder.
        python = re.sub("^~/", "./", python)
        return [*self.prefix, shlex.join(["exec", python, "-u", "-c", STUB])]


class Link:
    def __init__(self, route: Route, python: str) -> None:
        self._route, self._python, self._numbers = route, python, itertools.count()
        self._calls: dict[int, Future[Frame]] = {}
        self._listeners: dict[int, Listener] = {}
        self._lock, self._greeted = threading.Lock(), threading.Event()
        self._started = False
        self.lost: HostError | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In our own session, so that ssh can ask for a password.
            self._process = subprocess.Popen(
                route.command(python),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
            )
        except OSError as error:
            cause = f"{route.name}: cannot run {route.prefix[0]}: {error.strerror}"
            raise HostError(cause, "Install it, or correct --on.") from None
        assert self._process.stdin and self._process.stdout
        self._stdin = cast(IO[bytes], Outbox(self._process.stdin, closed := threading.Event()))
        self._stdout = self._process.stdout
        self._channel = Channel(self._stdout, self._stdin, closed)
        threading.Thread(target=self._read, daemon=True).start()

    def start(
        self, kind: type[Reply], program: bytes, wait_s: float, silence_s: float, **fields: Any
    ) -> Reply:
        """Have the agent run there."""
        late = self._error(f"no answer in {wait_s:g} s", f"Check the address. {QUIET_LOGIN}")
        (timer := threading.Timer(wait_s, self._lose, [late])).start()
        try:
            self._greeted.wait()
            self._stdin.write(program)
            reply = self.call(kind, "start", silence_s=silence_s, **fields)
        finally:
            timer.cancel()
        silent = self._dropped(f"nothing came for {silence_s:g} s")
        self._channel.keep_alive(silence_s, lambda: self._lose(silent))
        return reply

    def call(self, kind: type[Reply], name: str, **fields: Any) -> Reply:
        """The reply is built only as that kind."""
        number, future = next(self._numbers), Future[Frame]()
        with self._lock:
            self.check()
            self._calls[number] = future
        self.tell(name, call=number, **fields)
        reply = future.result()
        if place := reply.get("place"):
            remedy = f"Free some space in {place}, or set SHAPEBENCH_CACHE there."
            raise self._error(reply["fault"], remedy)
        if "fault" in reply:
            raise self._error(reply["fault"], "Check its memory and limits, and retry.")
        return from_json(kind, reply["result"])

    def tell(self, name: str, data: bytes = b"", **fields: Any) -> None:
        """Without waiting. A link that is lost shows at the next call."""
        self._channel.send(name, data, **fields)

    def listen(self, listener: Listener) -> int:
        """The number of a new stream. Its frames come on the thread that reads the link."""
        self._listeners[number := next(self._numbers)] = listener
        return number

    def forget(self, stream: int) -> None:
        self._listeners.pop(stream, None)

    def check(self) -> None:
        if self.lost:
            raise self.lost

    def close(self) -> None:
        """It waits while the agent ends its workers and clears up."""
        closed = self._dropped("closed")
        (timer := threading.Timer(CLOSING_S * self._started, self._lose, [closed])).start()
        self._stdin.write(b"")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_S + 1)
        timer.cancel()
        self._lose(closed)

    def _read(self) -> None:
        try:
            # Whatever a login script prints comes before the greeting.
            while line := self._stdout.readline(LONGEST_LINE):
                if line.rstrip().endswith(GREETING.encode()):
                    self._greeted.set()
                    break
                logger.info("%s printed: %.200r", self._route.name, line)
            for frame, data in self._channel.frames():
                self._started = True
                if frame["kind"] == "reply":
                    with self._lock:
                        if future := self._calls.pop(frame["call"], None):
                            future.set_result(frame)
                elif listener := self._listeners.get(frame["stream"]):
                    listener(frame, data)
            error = self._why_it_ended()
        except Garbled as text:
            error = self._error(f"something there printed '{str(text).strip()[:80]}'", QUIET_LOGIN)
        except Exception as fault:
            error = self._dropped(f"{type(fault).__name__}: {fault}")
        self._lose(error)
        self._stdout.close()
        self._errors.close()

    def _lose(self, error: HostError) -> None:
        with self._lock:
            self.lost = self.lost or error
            calls, self._calls = self._calls, {}
        for future in calls.values():
            future.set_exception(self.lost)
        self._channel.closed.set()
        self._greeted.set()
        with contextlib.suppress(OSError):  # Under sudo it is not ours to kill.
            self._process.kill()

    def _why_it_ended(self) -> HostError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_S)
        self._errors.seek(0)
        text, status = self._errors.read().decode(errors="replace"), self._process.returncode
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        # A command such as kubectl adds a last line of its own.
        route, last = (
            self._route,
            " ".join(lines[-2:])[-240:].rstrip(".") or f"exit status {status}",
        )
        if self._started:
            return self._dropped(last)
        for refusal in (line for line in lines if line.startswith(REFUSAL)):
            cause, remedy = json.loads(refusal.removeprefix(REFUSAL))
            return Unusable(printable(f"{route.name}: {cause}"), printable(remedy))
        if self._greeted.is_set():
            remedy = "The command must pass on its standard input, as `docker exec -i` does."
            return self._error(f"it ended at once: {last}", QUIET_LOGIN if route.is_ssh else remedy)
        if status in NOT_FOUND or not (route.is_ssh and status == SSH_FAILED):
            remedy = "Name the interpreter there, as in -b onnxruntime:python=venv/bin/python."
            remedy = (
                remedy
                if route.is_ssh
                else f"exec: must run the words after it as they are. {remedy}"
            )
            return Unusable(f"{route.name}: cannot start {self._python}: {last}", remedy)
        trial = shlex.join([*route.prefix, "true"])
        return self._error(f"cannot connect: {last}", f"Get this to work first: {trial}")

    def _dropped(self, why: str) -> HostError:
        return self._error(f"the link dropped: {why}", "Check the host and the network, and retry.")

    def _error(self, cause: str, remedy: str) -> HostError:
        return HostError(printable(f"{self._route.name}: {cause}"), printable(remedy))
