"""What OpenVINO needs around a fork: its child has none of the parent's threads."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from shapebench.helpers import never_free

_MOST_SECONDS_TO_WAIT = 0.5


def prepare_for_forks(core: object, new_core: Callable[[], Any]) -> None:
    def before() -> None:
        # A later model would take over a closed one's executor, whose threads a child lacks.
        # The CPU plugin empties the process's cache of them when any Core lets go of it.
        new_core().get_property("CPU", "FULL_DEVICE_NAME")
        _wait_for_native_threads()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_child=lambda: never_free(core))


def warn_if_threads_are_lost(threads: int) -> None:
    """Comes before each load. TBB starts its workers once, and not again in a forked child."""
    if threads > 1 and _pool_process() != os.getpid():
        warnings.warn(
            f"OpenVINO runs on one thread, not {threads}, as this process was forked after its "
            "parent had loaded a model. Load it only after the fork.",
            RuntimeWarning,
            stacklevel=2,
        )


@cache
def _pool_process() -> int:
    return os.getpid()


def _wait_for_native_threads() -> None:
    """A TBB worker takes a lock on its way to sleep. A child that inherits it held would hang."""
    deadline = time.monotonic() + _MOST_SECONDS_TO_WAIT
    while _native_thread_is_awake() and time.monotonic() < deadline:
        time.sleep(0.001)


def _native_thread_is_awake() -> bool:
    pythons = {str(thread.native_id) for thread in threading.enumerate()}
    pythons.add(str(threading.get_native_id()))
    for task in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # The thread has ended.
            state = (task / "stat").read_bytes().rpartition(b") ")[2][:1]
            if state in (b"R", b"D") and task.name not in pythons:
                return True
    return False
