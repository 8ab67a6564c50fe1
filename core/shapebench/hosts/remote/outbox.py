"""Writing to a pipe that may never be read again."""

import contextlib
import io
import queue
import threading
from typing import IO, Any

MOST_WAITING, POLL_S = 8, 0.1


class Outbox(io.RawIOBase):
    """A thread does the writing, so a caller can give up, and Ctrl-C cuts no frame in half."""

    def __init__(self, pipe: IO[bytes], given_up: threading.Event) -> None:
        self._pipe, self._given_up = pipe, given_up
        self._waiting = queue.Queue[bytes](MOST_WAITING)
        threading.Thread(target=self._pass_on, daemon=True).start()

    def write(self, data: Any) -> int:
        """Nothing at all ends the stream."""
        while not self._given_up.is_set():
            with contextlib.suppress(queue.Full):
                self._waiting.put(data, timeout=POLL_S)
                break
        return len(data)

    def _pass_on(self) -> None:
        with contextlib.suppress(OSError), self._pipe:
            while not self._given_up.is_set():
                with contextlib.suppress(queue.Empty):
                    if not (data := self._waiting.get(timeout=1)):
                        return
                    self._pipe.write(data)
                    self._pipe.flush()
