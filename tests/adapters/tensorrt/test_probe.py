import subprocess
import sys

import pytest

from shapebench_tensorrt import Options, TensorRt


def probe(**options):
    return TensorRt(Options(**options)).probe()


def test_importing_the_adapter_imports_no_runtime():
    code = """
import sys, shapebench_tensorrt
assert not {"tensorrt", "cuda.bindings"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_working_gpu_is_named_and_the_adapter_admits_to_being_untried(gpu):
    found = probe()
    assert (found.can_run, found.device) == (True, "Test double (sm_90)")
    assert "never run on a GPU" in found.remarks[0]


@pytest.mark.parametrize(
    ("state", "problem", "remedy"),
    [
        ({"driver": 0}, "no NVIDIA driver", "GPU and driver"),
        ({"driver": 12020}, "too old: it has CUDA 12.2", "Update the driver"),
        ({"count": 0}, "no CUDA device", "CUDA_VISIBLE_DEVICES"),
        ({"count": 1}, "no CUDA device 1", "from 0 to 0"),
        ({"failures": {"cudaGetDeviceCount": "cudaErrorSystemDriverMismatch"}}, "Mismatch", "smi"),
        ({"failures": {"Runtime": "CUDA initialization failure"}}, "initialization", "build for"),
    ],
)
def test_each_missing_piece_has_its_own_reason_and_remedy(gpu, state, problem, remedy):
    vars(gpu).update(state)
    found = probe(gpu=1)
    assert not found.can_build and not found.can_run
    assert problem in found.problem and remedy in found.remedy
    assert "never run on a GPU" in found.remarks[0]


@pytest.mark.parametrize(
    ("absent", "problem"),
    [
        (("tensorrt", "tensorrt_bindings"), "not installed"),
        (("cuda.bindings.runtime",), "cuda-bindings is not installed"),
    ],
)
def test_a_missing_package_gets_the_install_command(gpu, monkeypatch, absent, problem):
    for name in absent:
        monkeypatch.setitem(sys.modules, name, None)
    assert (probe().problem, probe().remedy[:11]) == (problem, "pip install")


@pytest.mark.parametrize("version", ["8.6.1", "12.0.0"])
def test_another_generation_of_tensorrt_is_refused(gpu, monkeypatch, version):
    monkeypatch.setattr("tensorrt.__version__", version)
    assert version in probe().problem
