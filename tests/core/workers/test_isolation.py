"""ONNX Runtime runs only in workers, where a crash or a hang costs one request."""

import subprocess
import sys

import numpy as np
import pytest

import shapebench
import tiny

FOLDABLE = """g (float[3] x) => (float[3] y) <float[3] a = {1, 2, 3}> {
    b = Erf(a)
    y = Add(x, b)
}"""


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """Has each worker do something else when it is asked to compute a node."""

    def plant(statement):
        (tmp_path / "sitecustomize.py").write_text(
            "import os, time\n"
            "from shapebench.workers import reference_tools\n"
            f"reference_tools.run_node = lambda *_: {statement}\n"
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=tiny.os.pathsep)
        return tiny.save(tmp_path / "m.onnx", FOLDABLE)

    return plant


def test_the_parent_never_imports_it(tmp_path):
    weights = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    model = tiny.save(tmp_path / "m.onnx", FOLDABLE.replace("Add(x, b)", "Gemm(x, w, b)").replace(
        "float[3] x) => (float[3] y", "float[1, 3] x) => (float[1, 3] y"), w=weights)  # fmt: skip
    program = f"""
import sys, shapebench
assert shapebench.fix({str(model)!r}, {str(tmp_path / "out.onnx")!r}).nodes_after == 1
result = shapebench.run(
    {str(model)!r}, backend="onnxruntime", precision="fp16,int8", quick=True, launches=1
)
print(*(row.precision for row in result.rows), "onnxruntime" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.split() == ["fp32", "fp32", "fp16", "int8", "False"]


def test_a_node_that_crashes_it_stays_in_the_graph(planted, tmp_path):
    fixed = shapebench.fix(planted("os.abort()"), tmp_path / "out.onnx")
    assert (fixed.nodes_after, fixed.verification.error) == (2, 0)
    assert "Erf stays as it is" in fixed.warnings[0]


def test_a_runtime_that_cannot_be_used_at_all_is_an_error(planted, tmp_path):
    with pytest.raises(shapebench.Error, match="No module named 'gone'"):
        shapebench.fix(planted("__import__('gone')"), tmp_path / "out.onnx", verify=False)


def test_a_node_that_hangs_it_ends_at_the_timeout(planted, tmp_path):
    with pytest.raises(shapebench.Error, match="no answer in 3 s"):
        shapebench.fix(planted("time.sleep(600)"), tmp_path / "out.onnx", timeout=3, verify=False)
