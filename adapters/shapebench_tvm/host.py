"""What this machine has, found without loading TVM."""

import importlib
import os
import shutil
import sys
from pathlib import Path

from shapebench.backend import Resources

# LLVM's name for each instruction set that kernels may use, and NumPy's.
INSTRUCTION_SETS = {
    "avx": "AVX",
    "avx2": "AVX2",
    "fma": "FMA3",
    "fma4": "FMA4",
    "avx512f": "AVX512F",
    "avx512bw": "AVX512BW",
    "avx512vnni": "AVX512VNNI",
    "avx512vbmi": "AVX512VBMI",
    "avx512fp16": "AVX512FP16",
    "dotprod": "ASIMDDP",
    "sve": "SVE",
}
_loaded: dict[Path, dict[tuple[int, int], int]] = {}


def missing_instruction_sets() -> set[str]:
    present = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return {name for name, known_as in INSTRUCTION_SETS.items() if not present.get(known_as)}


def c_compiler() -> str | None:
    """The program that links a built model."""
    if sys.platform == "win32":  # TVM always runs clang there, which by default links through gcc.
        can_link = os.environ.get("TVM_WIN_TARGET") or shutil.which("gcc")
        return shutil.which(os.environ.get("TVM_WIN_CC", "clang")) if can_link else None
    names = [os.environ.get("CXX"), os.environ.get("CC"), "g++", "gcc", "clang++", "clang", "cc"]
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_per_request(resources: Resources) -> int:
    """TVM gives each calling thread a pool of its own."""
    return max(1, resources.threads // resources.concurrency)


def thread_variables(threads: int) -> dict[str, str]:
    # Bound workers are pinned to CPUs counted from 0, whichever ones the process may use.
    return {"TVM_NUM_THREADS": str(threads), "TVM_BIND_THREADS": "0"}


def fresh_name(library: Path) -> str:
    """The loader goes by a path's spelling, and would return what an earlier build put there."""
    status, earlier = library.stat(), _loaded.setdefault(library, {})
    number = earlier.setdefault((status.st_ino, status.st_mtime_ns), len(earlier))
    return f"{library.parent}{'/.' * number}/{library.name}"
