"""Calling the compiled program. It needs only NumPy."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import Notes, Session
from shapebench_tvm import host
from shapebench_tvm.artifact import aligned
from shapebench_tvm.static_c.interface import LIBRARY, Interface


class CSession(Session):
    notes = Notes("fp32", threads=1)

    def __init__(self, folder: Path) -> None:
        self._interface = own = Interface.read(folder)
        library = ctypes.CDLL(host.fresh_name(folder.resolve() / LIBRARY))
        self._run, self._error = library[f"{own.name}_run"], library[f"{own.name}_error"]
        self._error.restype = ctypes.c_char_p
        self._output_shapes = library[f"{own.name}_output_shapes"] if own.sizes else None
        self._arena = aligned([own.arena_bytes + 1], np.uint8)
        self._inputs = [aligned([port.count], port.dtype) for port in own.inputs]
        self._outputs = [aligned([port.count], port.dtype) for port in own.outputs]
        self._arena_at, *self._ports_at = map(
            _address, [self._arena, *self._inputs, *self._outputs]
        )
        self._shapes: list[list[Any]] = [port.shape for port in own.outputs]

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        given = [feeds[port.name] for port in self._interface.inputs]
        sizes = [ctypes.c_int64(given[n.input].shape[n.axis]) for n in self._interface.sizes]
        for buffer, feed in zip(self._inputs, given, strict=True):
            if feed.size <= buffer.size:  # Or the program will refuse its sizes.
                buffer[: feed.size] = feed.reshape(-1)
        if status := self._run(self._arena_at, *sizes, *self._ports_at):
            raise ValueError(self._error(status).decode())
        shapes = self._shapes
        if self._output_shapes:
            dims = np.empty(sum(map(len, shapes)) + 1, np.int64)
            self._output_shapes(*sizes, _address(dims))
            each = iter(dims.tolist())
            shapes = [[next(each) for _ in shape] for shape in shapes]
        pairs = zip(self._outputs, shapes, strict=True)
        return [buffer[: math.prod(shape)].reshape(shape) for buffer, shape in pairs]


def _address(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
