"""Running a `.pte` program with ExecuTorch's Python binding, which needs PyTorch."""

import json
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

PROGRAM, INPUTS = "model.pte", "inputs.json"


def limit_threads(threads: int) -> int:
    """Size the pool that all programs share, once: resizing it would break those already loaded."""
    import torch
    from executorch.extension.pybindings import portable_lib

    if not getattr(portable_lib, "pool_is_sized", False):
        portable_lib._unsafe_reset_threadpool(threads)
        torch.set_num_threads(threads)
        portable_lib.pool_is_sized = True
    return int(portable_lib._threadpool_get_thread_count())


def open_model(folder: Path, threads: int) -> Callable[[Mapping[str, Any]], list[Any]]:
    import torch
    from executorch.runtime import Runtime

    limit_threads(threads)
    # A program only reads its inputs.
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    names = json.loads((folder / INPUTS).read_text(encoding="utf-8"))
    method = Runtime.get().load_program(folder / PROGRAM).load_method("forward")

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        outputs = method.execute([torch.from_numpy(feeds[name]) for name in names])
        return [output.numpy() for output in outputs]

    return run
