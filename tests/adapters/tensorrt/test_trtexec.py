"""Our figures against NVIDIA's own tool, on the same engine. trtexec must be on the PATH."""

import json
import statistics
import subprocess

import numpy as np
import pytest

import direct
from shapebench.backend import Resources
from shapebench_tensorrt import Options, TensorRt

pytestmark = pytest.mark.gpu

# A millisecond or more on any GPU, so that launching kernels is a small part of it.
LAYERS = """g (float[4096, 4096] x) => (float[4096] y) <int64[1] rows = {1}> {
    a = MatMul(x, x)  b = Tanh(a)  c = MatMul(b, x)  y = ReduceMean<keepdims = 0>(c, rows) }"""
# Transfers and a CUDA graph, as we run it. The two versions differ in their defaults.
FLAGS = {"10": "--useCudaGraph", "11": "--includeDataTransfers"}


def test_outputs_and_device_time_agree_with_trtexec(tmp_path):
    backend = TensorRt(Options())
    artifact, _ = direct.build(backend, LAYERS, tmp_path)
    x = np.random.default_rng(0).normal(0, 0.1, (4096, 4096)).astype(np.float32)
    x.tofile(tmp_path / "x.bin")
    command = ["trtexec", f"--loadEngine={artifact / 'model.plan'}", "--loadInputs=x:x.bin"]
    command += ["--exportTimes=times.json", "--exportOutput=outputs.json"]
    subprocess.run([*command, FLAGS[backend.probe().version[:2]]], cwd=tmp_path, check=True)
    theirs = [call["computeMs"] for call in json.loads((tmp_path / "times.json").read_text())]
    (expected,) = json.loads((tmp_path / "outputs.json").read_text())

    session, ours = backend.load(artifact, Resources()), []
    for _ in range(100):
        (y,) = session.run({"x": x})
        ours.append(session.device_ms())
    session.close()

    np.testing.assert_allclose(y, expected["values"], rtol=1e-4, atol=1e-6)
    assert statistics.median(ours) == pytest.approx(statistics.median(theirs), rel=0.25)
