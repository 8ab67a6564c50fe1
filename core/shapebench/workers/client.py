"""The parent's side of one worker."""

import contextlib
import importlib.util
import json
import os
import queue
import re
import signal
import sys
import threading
from pathlib import Path
from typing import Any, Literal

from shapebench.backends.registry import BackendSpec
from shapebench.hosts.process import Process
from shapebench.workers.protocol import encode

NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# A worker imports NumPy before any adapter can limit its threads.
NUMPY_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
POLL_S = 0.1
LOG_TAIL_BYTES = 4000

Kind = Literal["usage", "unsupported", "failed"]


class WorkerError(Exception):
    """A request was declined, raised, crashed its worker or ran out of time."""

    def __init__(self, kind: Kind, message: str, op: str = "", log: str = "") -> None:
        super().__init__(message)
        self.kind, self.op, self.log = kind, op, log


class Worker:
    """A fresh interpreter that serves one backend. `workers.service` has the requests."""

    def __init__(self, choice: BackendSpec, threads: int, timeout: float, log: Path) -> None:
        self._timeout, self._log = timeout, log
        environment = os.environ | NO_TELEMETRY | dict.fromkeys(NUMPY_THREADS, str(threads))
        self._process = Process(_command(choice), environment, log)
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._pending: list[str] = []
        threading.Thread(target=self._read_replies, daemon=True).start()
        self.send("use", choice=choice)

    @property
    def pid(self) -> int:
        return self._process.child.pid

    @property
    def ended(self) -> bool:
        return self._process.ended

    def call(self, op: str, **arguments: object) -> Any:
        self.send(op, **arguments)
        return self.wait()

    def send(self, op: str, **arguments: object) -> None:
        """Start a request without waiting for it."""
        self._pending.append(op)
        stream = self._process.child.stdin
        assert stream is not None
        with contextlib.suppress(OSError, ValueError):  # `wait` reports a worker that has died.
            stream.write(encode({"op": op, "arguments": arguments}))
            stream.flush()

    def wait(self) -> Any:
        """The result of the last request, or the first error among those not yet waited for."""
        replies = []
        while self._pending:
            op = self._pending.pop(0)
            replies.append((op, self._next_reply(op)))
        for op, reply in replies:
            if "error" in reply:
                raise WorkerError(reply["kind"], reply["error"], op, self._log_tail())
        return replies[-1][1]["result"] if replies else None

    def suspend(self) -> None:
        self._process.suspend()

    def resume(self) -> None:
        self._process.resume()

    def end(self) -> None:
        self._process.end()

    def _read_replies(self) -> None:
        stream = self._process.child.stdout
        assert stream is not None
        with stream:
            for line in stream:
                self._replies.put(line)

    def _next_reply(self, op: str) -> Any:
        # Counting short waits, not reading a clock, leaves a Ctrl-Z pause out of the deadline.
        waited = 0.0
        while waited < self._timeout:
            status = self._process.child.poll()
            try:
                return json.loads(self._replies.get(timeout=POLL_S))
            except queue.Empty:
                waited += POLL_S
            if status is not None:
                message = _death(status)
                break
        else:
            message = f"no answer in {self._timeout:g} s (--timeout allows more)"
        self.end()
        self._pending.clear()
        raise WorkerError("failed", message, op, self._log_tail())

    def _log_tail(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - LOG_TAIL_BYTES))
            return log.read().decode(errors="replace").strip()


def _command(choice: BackendSpec) -> list[str]:
    if choice.python is None:
        # Without -P, a numpy.py in the user's folder would replace NumPy.
        return [sys.executable, "-P", "-u", "-m", "shapebench.workers.main"]
    roots = {}
    for package in ("shapebench", re.split("[.:]", choice.target)[0]):
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            depth = 1 if spec.submodule_search_locations else 0
            roots[package] = str(Path(spec.origin).parents[depth])
    return [choice.python, "-I", "-u", str(Path(__file__).with_name("boot.py")), json.dumps(roots)]


def _death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    if name == "SIGKILL":
        return "its process was killed (SIGKILL), perhaps for lack of memory"
    return f"its process crashed ({name})"
