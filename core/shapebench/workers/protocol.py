"""What passes between the parent and a worker: lines of JSON, and arrays as `.npy` files.

A request is `{"type": "module:Class", "fields": {...}}`. A reply is `{"result": ...}`, or
`{"fault": {...}}`. The parent builds a reply only as the type that its request declares.
"""

import importlib
import json
import typing
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from shapebench.serialization import from_json, to_json
from shapebench.workers.state import WorkerState

Reply = TypeVar("Reply")
FaultKind = Literal["usage", "unsupported", "failed", "timeout"]


class Request(ABC, Generic[Reply]):
    """A frozen dataclass. The parent makes it, and the worker serves it."""

    @abstractmethod
    def serve(self, state: WorkerState) -> Reply: ...


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str


def encode_request(request: Request[Any]) -> bytes:
    kind = type(request)
    return _line({"type": f"{kind.__module__}:{kind.__name__}", "fields": request})


def decode_request(line: bytes) -> Request[Any]:
    message = json.loads(line)
    module, _, name = message["type"].partition(":")
    kind: type[Request[Any]] = getattr(importlib.import_module(module), name)
    return from_json(kind, message["fields"])


def encode_reply(reply: object) -> bytes:
    return _line({"fault" if isinstance(reply, Fault) else "result": reply})


def decode_reply(request: Request[Reply], line: bytes) -> Reply | Fault:
    message = json.loads(line)
    if "fault" in message:
        return from_json(Fault, message["fault"])
    kind: type[Reply] = typing.get_args(request.__orig_bases__[0])[0]  # type: ignore[attr-defined]
    try:
        return from_json(kind, message["result"])
    except (ValueError, TypeError, AttributeError) as error:  # A plugin's values are in it.
        return Fault("failed", f"its answer to {type(request).__name__} is not valid: {error}")


def _line(message: object) -> bytes:
    return to_json(message).encode() + b"\n"
