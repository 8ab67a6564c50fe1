"""Both ends of a link speak in frames: a line of JSON, then as many bytes as it announces."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

from shapebench.serialization import to_json

CHUNK = 2**17
"""Files cross in pieces, so that other frames need not wait for them."""
LONGEST_LINE = 2**24
BEATS = 4

Frame = dict[str, Any]


class Garbled(Exception):
    """Something else has written to the stream."""


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], closed: threading.Event) -> None:
        self._reader, self._writer, self._lock = reader, writer, threading.Lock()
        self._heard = True
        self.closed = closed

    def send(self, kind: str, data: bytes = b"", **fields: object) -> None:
        line = to_json({"kind": kind, "size": len(data), **fields}).encode()
        with self._lock:
            self._writer.write(b"".join([line, b"\n", data]))
            self._writer.flush()

    def frames(self) -> Iterator[tuple[Frame, bytes]]:
        """Until the other end closes."""
        while (line := self._reader.readline(LONGEST_LINE)).endswith(b"\n"):
            try:
                frame = json.loads(line)
                data = self._reader.read(size := frame.pop("size"))
            except (ValueError, KeyError, TypeError, AttributeError):
                raise Garbled(line.partition(b'{"kind"')[0].decode(errors="replace")) from None
            if len(data) < size:
                return
            self._heard = True
            if frame["kind"] != "beat":
                yield frame, data

    def keep_alive(self, silence_s: float, on_silence: Callable[[], object]) -> None:
        """A cable that is pulled closes nothing, so each end listens for the other's beat."""

        def beat() -> None:
            with contextlib.suppress(OSError, ValueError):
                while not self.closed.wait(silence_s / BEATS):
                    self.send("beat")

        def listen() -> None:
            missed = 0
            while missed < BEATS:
                if self.closed.wait(silence_s / BEATS):
                    return
                missed, self._heard = 0 if self._heard else missed + 1, False
            on_silence()

        for work in (beat, listen):
            threading.Thread(target=work, daemon=True).start()
