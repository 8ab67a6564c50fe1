import math
import shlex

import numpy as np
import pytest

import tiny
from shapebench import diagnose
from tiny import run

pytestmark = pytest.mark.usefixtures("plugins")


def chain(path, layers=16):
    """Residual layers, so that two tensors cross most cuts."""
    lines = [
        f"m{n} = MatMul(h{n}, w)\n t{n} = Tanh(m{n})\n h{n + 1} = Add(t{n}, h{n})"
        for n in range(layers)
    ]
    text = f"g (float[4, 8] h0) => (float[4, 8] h{layers}) {{ {' '.join(lines)} }}"
    return tiny.save(path, text, w=np.random.default_rng(0).normal(0, 0.3, (8, 8)).astype("f"))


@pytest.mark.parametrize(("tensor", "operator"), [("m0", "MatMul"), ("t9", "Tanh"), ("h16", "Add")])
def test_a_wrong_operator_is_found_in_few_builds(tmp_path, tensor, operator):
    found = diagnose(chain(tmp_path / "m.onnx"), backend=f"planted:at={tensor},by=1.2", threads=1)
    assert (found.kind, found.nodes) == ("operator", [f"{operator} (output '{tensor}')"])
    assert found.builds <= 2 * math.log2(found.graph_nodes) + 5


def test_a_fault_that_needs_a_fusion_is_not_hidden(tmp_path):
    backend = "planted:at=t5,fused_with=m5,by=1.2"
    found = diagnose(chain(tmp_path / "m.onnx"), backend=backend, threads=1)
    assert (found.kind, found.nodes) == ("fusion", ["MatMul (output 'm5')", "Tanh (output 't5')"])


@pytest.mark.parametrize(
    ("by", "gain", "kind"), [(1.000001, 1e5, "rounding"), (1.002, 50, "operator")]
)
def test_amplified_rounding_is_told_from_an_amplified_fault(tmp_path, by, gain, kind):
    text = "g (float[99] x) => (float[99] y) { a = Tanh(x)\n b = Mul(a, gain)\n y = Sin(b) }"
    model = tiny.save(tmp_path / "m.onnx", text, gain=np.float32(gain))
    found = diagnose(model, backend=f"planted:at=a,by={by}", threads=1)
    assert (found.kind, found.nodes[0]) == (kind, "Tanh (output 'a')")


def test_a_crash_is_narrowed_too(tmp_path):
    found = diagnose(chain(tmp_path / "m.onnx", 3), backend="planted:at=t1,fault=crash", threads=1)
    assert (found.kind, found.nodes) == ("failure", ["Tanh (output 't1')"])
    assert "SIGSEGV" in found.detail


@pytest.mark.parametrize(("backend", "kind"), [("faulty", None), ("faulty:fault=stale", "state")])
def test_no_node_is_blamed_without_cause(layer, backend, kind):
    found = diagnose(layer, backend=backend, dim="seq=4", threads=1)
    assert (found.kind, found.nodes) == (kind, [])


def test_a_model_that_departs_from_its_golden_set_is_itself_to_blame(layer, tmp_path):
    np.savez(tmp_path / "golden.npz", x=np.ones((1, 4, 8)), y=np.ones((1, 4, 8)))
    assert diagnose(layer, backend="onnxruntime", inputs=tmp_path / "golden.npz").kind == "model"


def test_the_printed_command_leads_to_a_case_that_shows_the_fault(layer, tmp_path):
    _, row = run(layer, "planted:at=kept", dim="seq=4", quick=False).rows
    _, *words = shlex.split(row.remedy.partition(": ")[2])
    done = tiny.cli(*words, "-o", tmp_path / "case")
    assert (done.returncode, "A wrong operator" in done.stdout) == (1, True), done.stderr
    assert "planted:at=kept dynamic" in done.stdout
    files = [tmp_path / "case" / name for name in ("inputs.npz", "outputs.npz")]
    again = run(tmp_path / "case" / "model.onnx", "planted:at=kept", "onnxruntime", inputs=files)
    assert [row.status for row in again.rows] == ["mismatch", "ok"]
    assert again.models[0].nodes == 1
