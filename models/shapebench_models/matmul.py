"""One MatMul whose three sizes are all open."""

import numpy as np
import onnx

from shapebench_models.builder import Builder, port


def build() -> onnx.ModelProto:
    g = Builder()
    g.op("MatMul", "a", "b", to_name="c")
    inputs = [port("a", np.float32, "M", "K"), port("b", np.float32, "K", "N")]
    return g.model("matmul", inputs, [port("c", np.float32, "M", "N")])
