"""Plain C11 for bare metal, from the same kernels. Importing this loads neither TVM nor ONNX."""

from shapebench_tvm.static_c.backend import StaticC

__all__ = ["StaticC"]
