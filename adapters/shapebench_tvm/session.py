"""Running a built model on TVM's runtime library alone. `import tvm` would add the compiler."""

import ctypes
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tvm_ffi
from numpy.typing import NDArray

from shapebench.backend import Notes, Resources, Session
from shapebench_tvm import host, thread_pool
from shapebench_tvm.artifact import ALIGNMENT, LIBRARY, Program, aligned, map_weights

CPU, POOLED_ALLOCATOR = 1, 2
_WORTH_SHARING = 2**15
"""Bytes. A smaller input is copied sooner than it is wrapped."""


class TvmSession(Session):
    def __init__(
        self, library: Any, inputs: list[str], weights: list[Any], notes: Notes, threads: int
    ) -> None:
        """`threads` is 0 for a program without parallel loops."""
        self.notes, self._threads = notes, threads
        self._library, self._inputs, self._weights = library, inputs, weights
        self._vm = library["vm_load_executable"]()
        self._vm["vm_initialization"](CPU, 0, POOLED_ALLOCATOR)
        self._main = self._vm["main"]
        self._arguments: list[Any] = [None] * len(inputs) + weights
        self._staged: dict[int, NDArray[Any]] = {}

    @classmethod
    def open(cls, folder: Path, resources: Resources) -> Self:
        program = Program.read(folder)
        if missing := host.missing_instruction_sets().intersection(program.instruction_sets):
            raise RuntimeError(
                f"the model was built for {program.facts['cpu']}, and this CPU lacks "
                f"{', '.join(sorted(missing))}: build it without the cpu option to run it here"
            )
        load_runtime()
        threads = host.threads_per_request(resources) if program.parallel else 0
        pool = thread_pool.size(threads) if threads else 1
        notes = Notes("fp32", pool * resources.concurrency, program.facts, tuple(program.remarks))
        weights = [tensor(weight) for weight in map_weights(folder, program)]
        library = tvm_ffi.load_module(host.fresh_name(folder.resolve() / LIBRARY))
        return cls(library, program.inputs, weights, notes, threads)

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        if self._threads:
            thread_pool.prepare(self._threads)
        for position, name in enumerate(self._inputs):
            feed, staged = feeds[name], self._staged.get(position)
            if _can_share(feed):
                self._arguments[position] = tensor(feed)
                self._staged.pop(position, None)
                continue
            if staged is None or staged.shape != feed.shape:
                staged = self._staged[position] = aligned(feed.shape, feed.dtype)
                self._arguments[position] = tensor(staged)
            staged[...] = feed
        result = self._main(*self._arguments)
        if isinstance(result, tvm_ffi.Tensor):
            return [np.from_dlpack(result)]
        return [np.from_dlpack(output) for output in result]

    def watch(self, hook: Callable[..., int]) -> None:
        """Have the VM call `hook(function, name, is_before, ...)` around each of its calls."""
        self._vm["set_instrument"](hook)

    def sibling(self) -> Session:
        return TvmSession(self._library, self._inputs, self._weights, self.notes, self._threads)


def load_runtime() -> None:
    spec = importlib.util.find_spec("tvm")
    if spec is None or spec.origin is None:
        raise RuntimeError("apache-tvm is not installed")
    library = next((Path(spec.origin).parent / "lib").glob("*tvm_runtime.*"))
    ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


def tensor(array: NDArray[Any]) -> Any:
    return tvm_ffi.from_dlpack(array, require_alignment=ALIGNMENT)


def _can_share(feed: NDArray[Any]) -> bool:
    """DLPack refuses read-only arrays."""
    is_large = feed.nbytes >= _WORTH_SHARING
    return is_large and feed.flags.writeable and not feed.ctypes.data % ALIGNMENT
