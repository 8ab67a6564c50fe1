"""ExecuTorch with XNNPACK as a shapebench backend."""

from shapebench_executorch.backend import ExecuTorch

__all__ = ["ExecuTorch"]
