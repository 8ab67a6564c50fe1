"""The imaginary GPU behind the doubles of `tensorrt` and `cuda`. Tests inspect it and break it.

Device addresses point nowhere, and a stream does nothing until it is synchronized, so code that
skips a copy or a wait gets wrong numbers. What NVIDIA documents as undefined raises Forbidden.
"""

import ctypes
import itertools
import threading

import numpy as np


class Forbidden(BaseException):
    """Not an Exception, so that no handler in the adapter can hide it."""


def require(condition, rule):
    if not condition:
        raise Forbidden(rule)


class Stream:
    def __init__(self):
        self.queue = []
        self.capture = None  # A list while capturing.
        self.capture_broken = False

    def enqueue(self, work):
        (self.queue if self.capture is None else self.capture).append(work)

    def drain(self):
        while self.queue:
            self.queue.pop(0)()


class Gpu:
    def __init__(self):
        self.reset()

    def reset(self):
        self.driver, self.count, self.name = 13000, 2, b"Test double"
        self.failures = {}  # The name of a call, to the error's name.
        self.calls = []
        self.builds = []
        self.last_error = None
        self.device_memory, self.pinned_memory, self.handles = {}, {}, {}
        self.contexts = 0
        self.clock = itertools.count()
        self._thread = threading.local()
        self._numbers = itertools.count(1)

    @property
    def current(self):
        return getattr(self._thread, "device", 0)

    @current.setter
    def current(self, device):
        self._thread.device = device

    def leaks(self):
        held = {
            "device memory": len(self.device_memory),
            "pinned memory": len(self.pinned_memory),
            "handles": len(self.handles),
            "contexts": self.contexts,
        }
        return {kind: count for kind, count in held.items() if count}

    def register(self, thing):
        number = next(self._numbers)
        self.handles[number] = thing
        return number

    def allocate(self, size):
        address = (next(self._numbers) << 48) + 256  # Aligned as promised, and no better.
        self.device_memory[address] = np.full(size, 0xAB, np.uint8)
        return address

    def pin(self, size):
        block = np.full(size + 256, 0xCD, np.uint8)
        block = block[-block.ctypes.data % 256 :][:size]
        self.pinned_memory[block.ctypes.data] = block
        return block.ctypes.data

    def unpin(self, address):
        require(address in self.pinned_memory, "free pinned memory once")
        block = self.pinned_memory.pop(address)
        ctypes.memset(address, 0xEF, block.size)

    def bytes_at(self, address, size, *, on_device):
        blocks = self.device_memory if on_device else self.pinned_memory
        for start, block in list(blocks.items()):
            if start <= address and address + size <= start + block.size:
                return block[address - start :][:size]
        raise Forbidden(
            f"{size} bytes at {address:#x} are not {'device' if on_device else 'pinned'}"
        )

    def streams(self):
        return [each for each in list(self.handles.values()) if isinstance(each, Stream)]


gpu = Gpu()
