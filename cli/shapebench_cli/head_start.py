"""The core takes a second to import, on one core. Workers can start meanwhile."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def head_start(workers: int) -> Iterator[None]:
    """Around a command's imports. They make many objects and no garbage, so none is collected."""
    gc.disable()
    atexit.register(gc.freeze)

    from shapebench.hosts.local import start_spare
    from shapebench.workers.pool import variables

    for _ in range(workers):
        start_spare(variables(threads=1))
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
