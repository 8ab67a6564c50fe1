"""ONNX Runtime as a shapebench backend."""

from shapebench_onnxruntime.backend import OnnxRuntime
from shapebench_onnxruntime.options import Options

__all__ = ["OnnxRuntime", "Options"]
