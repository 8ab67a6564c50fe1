import gc
import os
import sys
from pathlib import Path

import pytest

DOUBLE = Path(__file__).parent / "double"


@pytest.fixture(scope="class")
def double():
    """Make `tensorrt` and `cuda` the test doubles, here and in the processes that we start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(DOUBLE)
        patch.setenv("PYTHONPATH", str(DOUBLE), prepend=os.pathsep)
        patch.delitem(sys.modules, "cuda", raising=False)  # See double/sitecustomize.py.
        before = set(sys.modules)
        yield
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in ("cuda", "fake_gpu", "shapebench_tensorrt", "tensorrt"):
                del sys.modules[name]


@pytest.fixture
def gpu(double):
    """The imaginary GPU. A test fails if it leaves anything allocated there."""
    from fake_gpu import gpu

    gpu.reset()
    yield gpu
    gc.collect()
    assert not gpu.leaks()
