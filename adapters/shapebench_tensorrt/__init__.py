"""NVIDIA TensorRT as a shapebench backend. It has never run on a GPU: see docs/tensorrt.md."""

from shapebench_tensorrt.backend import TensorRt
from shapebench_tensorrt.options import Options

__all__ = ["Options", "TensorRt"]
