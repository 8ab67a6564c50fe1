"""The parent's side of one worker."""

import contextlib
import logging
import queue
import signal
import threading
from pathlib import Path
from typing import Any, Generic, Literal

from shapebench.hosts.host import Process
from shapebench.workers.protocol import (
    Fault,
    FaultKind,
    Reply,
    Request,
    decode_reply,
    encode_request,
)

POLL_S = 0.1
LOG_TAIL_BYTES = 4000

logger = logging.getLogger(__name__)


class WorkerError(Exception):
    """A request was declined, raised, crashed its worker or ran out of time."""

    def __init__(self, fault: Fault, request: Request[Any] | None = None, log: str = "") -> None:
        super().__init__(fault.message)
        self.kind: FaultKind = fault.kind
        self.request, self.log = request, log

    @property
    def status(self) -> Literal["unsupported", "failed"]:
        """Of the row that it costs."""
        return "unsupported" if self.kind == "unsupported" else "failed"


class Pending(Generic[Reply]):
    """A request that has been sent."""

    def __init__(self, worker: "Worker", request: Request[Reply]) -> None:
        self.request, self._worker = request, worker
        self.answer: tuple[Reply] | WorkerError | None = None

    def result(self) -> Reply:
        """Wait for it. Raises the first error among the requests that were not yet waited for."""
        self._worker.wait()
        assert self.answer is not None
        if isinstance(self.answer, WorkerError):
            raise self.answer
        return self.answer[0]


class Worker:
    """A fresh interpreter that serves requests in the order in which they are sent."""

    def __init__(self, name: str, process: Process, timeout: float, log: Path) -> None:
        self.name, self.process, self.ended = name, process, False
        self._timeout, self._log, self._logged = timeout, log, 0
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._pending: list[Pending[Any]] = []
        threading.Thread(target=self._read_replies, daemon=True).start()

    def call(self, request: Request[Reply]) -> Reply:
        return self.send(request).result()

    def send(self, request: Request[Reply]) -> Pending[Reply]:
        """Start a request without waiting for it."""
        logger.debug("%s: %.200r", self.name, request)
        self._pending.append(pending := Pending(self, request))
        with contextlib.suppress(OSError, ValueError):  # `wait` reports a worker that has died.
            self.process.stdin.write(encode_request(request))
            self.process.stdin.flush()
        return pending

    def wait(self) -> None:
        """Until all that was sent has been served. What follows an error shares it."""
        error = None
        while self._pending:
            pending = self._pending.pop(0)
            reply = self._next_reply(pending.request)
            self._forward_log()
            if error is None and isinstance(reply, Fault):
                logger.info("%s: %s: %s", self.name, reply.kind, reply.message)
                error = WorkerError(reply, pending.request, self._log_tail())
            pending.answer = error or (reply,)
        if error:
            raise error

    def end(self) -> None:
        self.process.end()
        self.ended = True
        self._forward_log()

    def _read_replies(self) -> None:
        with self.process.stdout as stream:
            for line in stream:
                self._replies.put(line)

    def _next_reply(self, request: Request[Reply]) -> Reply | Fault:
        # Counting short waits, not reading a clock, leaves a Ctrl-Z pause out of the deadline.
        waited = 0.0
        while waited < self._timeout:
            status = self.process.exit_status()
            with contextlib.suppress(queue.Empty):
                line = self._replies.get(timeout=POLL_S)
                if line.endswith(b"\n"):  # Else it died in writing it.
                    return decode_reply(request, line)
            if status is not None:
                self.end()
                return Fault("failed", _death(status))
            waited += POLL_S
        self.end()
        return Fault("timeout", f"no answer in {self._timeout:g} s (--timeout allows more)")

    def _log_from(self, start: int) -> bytes:
        with self._log.open("rb") as log:
            log.seek(start)
            return log.read()

    def _log_tail(self) -> str:
        start = max(0, self._log.stat().st_size - LOG_TAIL_BYTES)
        return self._log_from(start).decode(errors="replace").strip()

    def _forward_log(self) -> None:
        """Between requests only, so that a runtime's prints never wake the parent in a timing."""
        if logger.isEnabledFor(logging.DEBUG):
            printed = self._log_from(self._logged)
            self._logged += len(printed)
            for line in printed.decode(errors="replace").splitlines():
                logger.debug("%s printed: %s", self.name, line)


def _death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    if name == "SIGKILL":
        return "its process was killed (SIGKILL), perhaps for lack of memory"
    return f"its process crashed ({name})"
