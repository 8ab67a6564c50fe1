"""The source of a program that runs an artifact with TVM's own API."""

from shapebench_tvm import host
from shapebench_tvm.artifact import ALIGNMENT, LIBRARY, PROGRAM


def source(threads: int) -> str:
    return f'''\
import ctypes
import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import tvm_ffi


def aligned(array):
    """A copy of the array as a TVM tensor. The kernels need {ALIGNMENT}-byte alignment."""
    memory = np.empty(array.nbytes + {ALIGNMENT}, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % {ALIGNMENT})
    copy[...] = array
    return tvm_ffi.from_dlpack(copy, require_alignment={ALIGNMENT})


def load(folder: Path):
    os.environ.update({host.thread_variables(threads)!r})
    # The runtime library is enough: `import tvm` would load the compiler too.
    libraries = Path(importlib.util.find_spec("tvm").origin).parent / "lib"
    ctypes.CDLL(str(next(libraries.glob("*tvm_runtime.*"))), ctypes.RTLD_GLOBAL)
    machine = tvm_ffi.load_module(str(folder.resolve() / "{LIBRARY}"))["vm_load_executable"]()
    machine["vm_initialization"](1, 0, 2)  # The CPU, device 0, the pooled allocator.
    main = machine["main"]

    program = json.loads((folder / "{PROGRAM}").read_text(encoding="utf-8"))
    files = {{w["file"] for w in program["weights"]}}
    data = {{name: np.memmap(folder / name, mode="c") for name in files}}
    weights = [
        tvm_ffi.from_dlpack(np.ndarray(w["shape"], w["dtype"], data[w["file"]], w["offset"]))
        for w in program["weights"]
    ]

    def run(feeds):
        result = main(*(aligned(feeds[name]) for name in program["inputs"]), *weights)
        outputs = [result] if isinstance(result, tvm_ffi.Tensor) else result
        return [np.from_dlpack(output) for output in outputs]

    run.machine = machine  # `main` does not keep it alive.
    return run
'''
