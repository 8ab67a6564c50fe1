"""How the time of `shapebench.fix` grows with the graph, from 5,000 to 50,000 nodes."""

import gc
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import shapebench
from figures import conclude, table

SIZES = 5_000, 15_000, 50_000
ROUNDS = 2
LAYER = [
    ("Shape", "x", "dims"),
    ("Gather", "dims first", "rows"),
    ("Concat", "rows heads", "target"),
    ("MatMul", "x weight", "product"),
    ("Reshape", "product target", "split"),
    ("Softmax", "split", "shares"),
    ("Reshape", "shares dims", "joined"),
    ("Identity", "joined", "same"),
    ("Mul", "same scale", "scaled"),
    ("Add", "scaled x", "y"),
]
SHARED = {"first": np.int64([0]), "heads": np.int64([2, 4]), "scale": np.float32(0.5)}


def stack(nodes: int) -> onnx.ModelProto:
    """Layers as an exporter writes them: shape arithmetic, a no-op, own and shared constants."""
    random, layers = np.random.default_rng(0), nodes // len(LAYER)
    graph = onnx.GraphProto(name="stack")
    graph.initializer.extend(numpy_helper.from_array(np.array(a), n) for n, a in SHARED.items())
    for layer in range(layers):
        known = {"x": f"y{layer - 1}"} | {name: name for name in SHARED}
        weight = random.standard_normal((8, 8), np.float32)
        graph.initializer.append(numpy_helper.from_array(weight, f"weight{layer}"))
        for operator, inputs, output in LAYER:
            names = [known.get(name, f"{name}{layer}") for name in inputs.split()]
            axis = {"axis": 0} if operator == "Concat" else {}
            graph.node.append(helper.make_node(operator, names, [f"{output}{layer}"], **axis))
    for side, layer in ((graph.input, -1), (graph.output, layers - 1)):
        side.append(helper.make_tensor_value_info(f"y{layer}", TensorProto.FLOAT, ["batch", 8]))
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def seconds(model: Path) -> float:
    gc.collect()
    start = time.process_time()
    shapebench.fix(model, model.with_suffix(".fixed"), dim="batch=4", verify=False)
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}.onnx") for size in SIZES]
        for size, path in zip(SIZES, paths, strict=True):
            onnx.save(stack(size), path)
        seconds(paths[0])  # Pays for the imports, which would flatter the growth.
        rounds = [[seconds(path) for path in paths] for _ in range(ROUNDS)]
    best = dict(zip(SIZES, map(min, zip(*rounds, strict=True)), strict=True))
    rows = [(f"{size:,}", f"{s:.2f}", f"{s / size * 1e6:.0f}") for size, s in best.items()]
    table(("nodes", "CPU seconds", "µs a node"), rows)
    power = math.log(best[SIZES[-1]] / best[SIZES[0]], SIZES[-1] / SIZES[0])
    conclude([("time grows as nodes to the power", f"{power:.2f}", "<= 1.1", power <= 1.1)])


if __name__ == "__main__":
    main()
