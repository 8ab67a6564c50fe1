"""`diagnose` on faults planted at random nodes of minilm, and on a real one. Nothing is timed."""

import math
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

import corpus
import shapebench
from figures import Figure, conclude
from publish import TEST_BACKENDS

PLANTINGS = 10
SQUARES = """<ir_version: 10, opset_import: ["" : 18]>
g (int64[64] ids) => (float[64] y) <int64 shift = {100000}, int64 slots = {1009}> {
    moved = Add(ids, shift)
    square = Mul(moved, moved)
    slot = Mod(square, slots)
    y = Cast <to = 1> (slot)
}"""


def planted(folder: Path) -> Iterator[Figure]:
    """A fault that never reaches the outputs, such as a scaled mask, leaves nothing to find."""
    sys.path.append(os.environ.setdefault("PYTHONPATH", str(TEST_BACKENDS)))
    model, keywords = corpus.path("minilm"), corpus.keywords("minilm")
    graph = onnx.load(shapebench.fix(model, folder / "fixed.onnx", **keywords).path).graph
    floats = {
        v.name for v in graph.value_info if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    nodes = [node for node in graph.node if node.output[0] in floats]
    random.Random(0).shuffle(nodes)
    right, builds = [], []
    while len(right) < PLANTINGS:
        node = nodes.pop()
        found = shapebench.diagnose(model, backend=f"planted:at={node.output[0]}", **keywords)
        print(f"{node.name}: {found.kind}, {found.nodes}, {found.builds} builds", flush=True)
        if found.kind:
            right.append(
                (found.kind, found.nodes) == ("operator", [f"{node.op_type} '{node.name}'"])
            )
            builds.append(found.builds)
    yield "planted faults found", f"{sum(right)} of {PLANTINGS}", "all", all(right)
    most = 2 * math.ceil(math.log2(len(graph.node))) + 5
    yield (
        f"most builds, for {len(graph.node)} nodes",
        str(max(builds)),
        f"at most {most}",
        max(builds) <= most,
    )


def real(folder: Path) -> Figure:
    onnx.save(onnx.parser.parse_model(SQUARES), folder / "squares.onnx")
    found = shapebench.diagnose(folder / "squares.onnx", backend="openvino")
    met = (found.kind, found.nodes) == ("operator", ["Mul (output 'square')"])
    return "OpenVINO's int64 in 32 bits", f"{found.kind}: {', '.join(found.nodes)}", "the Mul", met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        conclude([real(Path(scratch)), *planted(Path(scratch))])
