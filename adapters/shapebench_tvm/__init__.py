"""Apache TVM on the CPU, with our kernels or its own. Importing this loads neither TVM nor ONNX."""

from shapebench_tvm.backend import Tvm
from shapebench_tvm.options import TvmOptions

__all__ = ["Tvm", "TvmOptions"]
