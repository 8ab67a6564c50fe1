"""Small models, and quick ways to run them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

import shapebench

PLUGINS = Path(__file__).with_name("plugins")
HEADER = '<ir_version: 10, opset_import: ["" : {opset}]>'
LAYER = """g (float[batch, seq, 8] x, int64[batch, seq] mask) => (float[batch, seq, 8] y) {
    axis = Constant <value_ints = [2]> ()
    flat = Cast <to = 1> (mask)
    seen = Unsqueeze(flat, axis)
    kept = Mul(x, seen)
    y = MatMul(kept, w)
}"""


def save(path, text=LAYER, opset=18, **weights):
    model = onnx.parser.parse_model(HEADER.format(opset=opset) + text)
    if text is LAYER:
        weights.setdefault("w", np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    onnx.save(model, path)
    return path


def run(model, *backends, **keywords):
    """The least that still goes through every step."""
    defaults = {"launches": 1, "quick": True, "threads": 1, "original": False, "warm_up": 0}
    return shapebench.run(model, backend=backends or "onnxruntime", **defaults | keywords)


def command(*arguments):
    return [sys.executable, "-m", "shapebench_cli", *map(str, arguments)]


def cli(*arguments, **environment):
    settings = os.environ | {"COLUMNS": "80"} | environment
    return subprocess.run(command(*arguments), capture_output=True, text=True, env=settings)


def statuses(result):
    return {row.name: row.status for row in result.rows}
