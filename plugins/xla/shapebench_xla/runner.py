"""Running a compiled XLA executable with JAX alone."""

import os
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

EXECUTABLE = "executable.pickle"


def import_jax(threads: int) -> Any:
    """The settings count only if nothing in this process has used JAX yet."""
    os.environ["PJRT_NPROC"] = str(threads)  # XLA's own flags for this leave its pool working.
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def open_model(folder: Path, threads: int) -> Callable[[Mapping[str, Any]], list[Any]]:
    """The file is a pickle, which can run any code: open only those that you trust."""
    jax = import_jax(threads)
    from jax.experimental.serialize_executable import deserialize_and_load

    with (folder / EXECUTABLE).open("rb") as file:
        names, serialized = pickle.load(file)
    compiled = deserialize_and_load(*serialized, backend="cpu")

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        with jax.enable_x64(True):  # Or 64-bit inputs lose half their bits.
            return [np.asarray(output) for output in compiled(*[feeds[name] for name in names])]

    return run
