"""A branch that fixed shapes do not remove: its condition is an input."""

import numpy as np
import onnx

from shapebench_models.builder import Builder, port

WIDTH = 256


def build() -> onnx.ModelProto:
    g = Builder()

    def branch(activation: str) -> onnx.GraphProto:
        y = g.op(activation, g.linear("x", WIDTH, WIDTH))
        return g.subgraph(activation, [], [port(y, np.float32, "batch", WIDTH)])

    g.op("If", "flag", then_branch=branch("Relu"), else_branch=branch("Tanh"), to_name="y")
    inputs = [port("x", np.float32, "batch", WIDTH), port("flag", np.bool_)]
    return g.model("if_select", inputs, [port("y", np.float32, "batch", WIDTH)])
