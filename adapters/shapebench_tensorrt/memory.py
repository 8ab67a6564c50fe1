"""Checked CUDA calls, and the memory that carries a tensor to or from the GPU."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import NDArray


def check(result: tuple[Any, ...]) -> Any:
    """The value that a CUDA call returned after its status, if any."""
    status, *values = result
    if status != cudart.cudaError_t.cudaSuccess:
        raise RuntimeError(f"CUDA failed with {status.name}")
    return values[0] if values else None


def pinned(size: int) -> NDArray[np.uint8]:
    """Page-locked bytes. They are freed with their last view, which a caller may still hold."""
    address = check(cudart.cudaMallocHost(size))
    block = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(block, lambda: check(cudart.cudaFreeHost(address))).atexit = False
    return np.frombuffer(memoryview(block), np.uint8)


class Buffer:
    """A tensor in pinned memory, and its twin on the device. Both only ever grow."""

    def __init__(self, dtype: np.dtype[Any], *, on_device: bool) -> None:
        self.on_device = on_device
        self.array: NDArray[Any] = np.empty(0, dtype)
        self.device_size = 0
        self._host: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._host_address = self._device_address = self._allocation = 0

    def resize(self, shape: tuple[int, ...]) -> int:
        """Make room on both sides, and return the address for TensorRT."""
        self.resize_host(shape)
        return self.resize_device(self.array.nbytes) if self.on_device else self._host_address

    def resize_host(self, shape: tuple[int, ...]) -> None:
        size = math.prod(shape) * self.array.itemsize
        # An empty tensor needs an address too.
        if max(size, 1) > self._host.size:
            self._host = pinned(max(size, 1))
            self._host_address = self._host.ctypes.data
        self.array = self._host[:size].view(self.array.dtype).reshape(shape)

    def resize_device(self, size: int, alignment: int = 256) -> int:
        if size + alignment > self.device_size:
            self._free_device()
            self._allocation = check(cudart.cudaMalloc(size + alignment))
            self.device_size = size + alignment
        self._device_address = self._allocation + -self._allocation % alignment
        return self._device_address

    def upload(self, stream: Any) -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._copy(self._device_address, self._host_address, kind, stream)

    def download(self, stream: Any) -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._copy(self._host_address, self._device_address, kind, stream)

    def free(self) -> None:
        self.array, self._host = np.empty(0, self.array.dtype), np.empty(0, np.uint8)
        self._free_device()

    def _copy(self, to: int, source: int, kind: Any, stream: Any) -> None:
        if self.on_device and self.array.nbytes:
            check(cudart.cudaMemcpyAsync(to, source, self.array.nbytes, kind, stream))

    def _free_device(self) -> None:
        allocation, self._allocation, self.device_size = self._allocation, 0, 0
        if allocation:
            check(cudart.cudaFree(allocation))
