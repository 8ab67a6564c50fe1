"""TVM gives each calling thread a pool. It cannot be stopped, and a forked child cannot use it."""

import ctypes
import functools
import os
import threading

import tvm_ffi

from shapebench.backend import Unsupported
from shapebench_tvm import host

_BIG_CORES_FIRST = 1
_Task = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class _Pool(threading.local):
    process = 0
    size = 0


_pool = _Pool()


def size(wanted: int) -> int:
    """The first model that a thread runs sets the size of its pool."""
    return _pool.size or wanted


def prepare(threads: int) -> None:
    """Comes before each call, and not at load, so that a parent which only loads may fork."""
    if _pool.process == os.getpid():
        return
    if _pool.size > 1:
        raise Unsupported(
            "TVM's thread pool is gone, as this process was forked after its parent had run a "
            "model of several threads. Let the parent only load it, build it with --threads 1, or "
            "use multiprocessing's 'spawn' start method."
        )
    os.environ.update(host.thread_variables(size(threads)))
    # Without a count, the pool leaves out the slower cores of a hybrid CPU.
    tvm_ffi.get_global_func("runtime.config_threadpool")(_BIG_CORES_FIRST, size(threads))
    _pool.process, _pool.size = os.getpid(), tvm_ffi.get_global_func("runtime.NumThreads")()
    _watch_forks()


@functools.cache
def _watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_wake_workers)


def _wake_workers() -> None:
    """A child's exit would wait for ever on workers that were asleep. After a task they spin."""
    if _pool.size > 1 and _pool.process == os.getpid():
        ctypes.CDLL(None).TVMBackendParallelLaunch(_Task(lambda *_: 0), None, 0)
