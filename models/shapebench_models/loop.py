"""A loop that fixed shapes allow to be unrolled: it runs once for each step of its input."""

import numpy as np
import onnx

from shapebench_models.builder import Builder, port

WIDTH = 128


def build() -> onnx.ModelProto:
    g = Builder()
    seen = g.linear(g.op("Gather", "x", "step"), WIDTH, WIDTH)
    g.op("Tanh", g.op("Add", seen, g.linear("state", WIDTH, WIDTH)), to_name="next_state")
    g.op("Identity", "go", to_name="go_on")
    body = g.subgraph(
        "cell",
        [port("step", np.int64), port("go", np.bool_), _state("state")],
        [port("go_on", np.bool_), _state("next_state")],
    )
    g.op("Loop", g.size("x", 0), g.constant(True, np.bool_), "initial", body=body, to_name="final")
    inputs = [port("x", np.float32, "steps", "batch", WIDTH), _state("initial")]
    return g.model("loop", inputs, [_state("final")])


def _state(name: str) -> onnx.ValueInfoProto:
    return port(name, np.float32, "batch", WIDTH)
