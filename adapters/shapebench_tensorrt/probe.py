"""Telling apart the reasons why TensorRT cannot run."""

from importlib import import_module
from importlib.util import find_spec

from shapebench.backend import Probe

UNTRIED = (
    "This adapter has never run on a GPU: it is checked only against TensorRT's Python bindings "
    "and a test double. On a GPU, check it with: pytest -m gpu tests/adapters/tensorrt"
)
_INSTALL = 'pip install "tensorrt-cu13>=10.16,<12" "cuda-bindings>=12.9"'


class _Unavailable(Exception):
    """Its arguments are the problem and the remedy."""


def probe(gpu: int) -> Probe:
    try:
        version = _installed_version()
        device = _find_device(gpu)
        _start_runtime(gpu)
    except _Unavailable as error:
        problem, remedy = error.args
        return Probe.unavailable(problem, remedy, (UNTRIED,))
    return Probe(version, device, remarks=(UNTRIED,))


def _installed_version() -> str:
    try:
        # The package `tensorrt` only joins these bindings to their libraries.
        if not find_spec("tensorrt") and find_spec("tensorrt_bindings"):
            import_module("tensorrt_bindings")
        version: str = import_module("tensorrt").__version__
        import_module("cuda.bindings.runtime")
    except ModuleNotFoundError as error:
        lacks_cuda = (error.name or "").partition(".")[0] == "cuda"
        problem = "cuda-bindings is not installed" if lacks_cuda else "not installed"
        raise _Unavailable(problem, _INSTALL) from error
    except (ImportError, OSError) as error:
        raise _Unavailable(f"its libraries are missing: {error}", _INSTALL) from error
    if not [10, 1] <= [int(part) for part in version.split(".")[:2]] < [12]:
        raise _Unavailable(f"TensorRT {version} is not from 10.1 to 11.x", _INSTALL)
    return version


def _find_device(gpu: int) -> str:
    from cuda.bindings import runtime as cudart

    from shapebench_tensorrt.memory import check

    try:
        # With no driver at all, every other call blames an old one.
        driver = check(cudart.cudaDriverGetVersion())
        if not driver:
            raise _Unavailable("no NVIDIA driver", "Use a machine with an NVIDIA GPU and driver.")
        status, count = cudart.cudaGetDeviceCount()
        if status == cudart.cudaError_t.cudaErrorInsufficientDriver:
            raise _Unavailable(
                f"the NVIDIA driver is too old: it has CUDA {driver // 1000}.{driver % 1000 // 10}",
                "Update the driver, or install TensorRT and cuda-bindings for that CUDA version.",
            )
        if status == cudart.cudaError_t.cudaErrorNoDevice or not check((status, count)):
            raise _Unavailable("no CUDA device", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
        if gpu >= count:
            raise _Unavailable(f"no CUDA device {gpu}", f"Choose a gpu from 0 to {count - 1}.")
        properties = check(cudart.cudaGetDeviceProperties(gpu))
    except RuntimeError as error:
        raise _Unavailable(f"CUDA does not start: {error}", "Check nvidia-smi.") from error
    return f"{properties.name.decode()} (sm_{properties.major}{properties.minor})"


def _start_runtime(gpu: int) -> None:
    from shapebench_tensorrt.engine import start_runtime

    try:
        start_runtime(gpu)
    except RuntimeError as error:
        remedy = "Install the TensorRT build for the CUDA version that nvidia-smi shows."
        raise _Unavailable(str(error), remedy) from error
