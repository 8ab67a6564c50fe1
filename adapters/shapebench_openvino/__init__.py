"""OpenVINO as a shapebench backend."""

from shapebench_openvino.backend import OpenVino
from shapebench_openvino.options import Options

__all__ = ["OpenVino", "Options"]
