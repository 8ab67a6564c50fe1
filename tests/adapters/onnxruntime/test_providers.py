"""Qualcomm's real compiler, OpenVINO's plugin on the CPU, and what can be tried of a GPU's."""

import os

import numpy as np
import onnx
import pytest

import direct
import shapebench
import tiny
from shapebench.backend import Notes
from shapebench_onnxruntime import offload
from shapebench_onnxruntime.outline import Node
from shapebench_onnxruntime.runtime import import_runtime
from shapebench_onnxruntime.session import GpuSession

QNN = "onnxruntime:provider=qnn"
SPLIT = """g (float[4, 4] x) => (float[4, 4] y) {
    a = Relu(x)
    d = Det(a)
    b = Mul(a, d)
    y = Tanh(b)
}"""


@pytest.fixture
def split(tmp_path):
    return tiny.save(tmp_path / "split.onnx", SPLIT)


def test_an_npu_takes_the_fixed_graph_and_not_the_untouched_one():
    result = tiny.run("sample:encoder", f"{QNN},cpu_fallback=false", original=True, quick=False)
    original, static = result.rows
    assert [(row.status, row.precision) for row in result.rows] == [("built", "fp16")] * 2
    assert (static.offload.cpu_nodes, static.offload.partitions) == (0, 1)
    assert original.offload.cpu_operators["MatMul"] > 0
    assert static.facts == {"artifact": "EPContext", "soc": "60"}
    assert not result.failures


def test_what_stays_on_the_cpu_is_named_and_can_fail_the_command(split, tmp_path):
    ran = tiny.cli("run", split, "-b", f"{QNN},soc=SM8650", "--no-original")
    said = " ".join(ran.stdout.split())
    assert ran.returncode == 0, ran.stderr
    assert (
        "keeps 1 node (1 Det), beside 2 partitions. The provider says: Operators of type `Det`"
        in said
    )
    (failure,) = tiny.run(split, f"{QNN},cpu_fallback=false", original=True).failures
    assert "/static/" in failure and "1 Det" in failure
    with pytest.raises(shapebench.Error, match="1 Det"):
        shapebench.build(split, backend=f"{QNN},cpu_fallback=false", out=tmp_path / "out")


def test_a_chip_that_the_compiler_does_not_know_is_refused(split):
    (row,) = tiny.run(split, f"{QNN},soc=junk").rows
    assert (row.status, row.problem[:22]) == ("unsupported", "it knows no chip 'junk")


def test_openvinos_plugin_runs_from_what_it_compiled(layer, tmp_path):
    backend, out = "onnxruntime:provider=openvino", tmp_path / "out"
    result = tiny.run(layer, backend, dim="seq=8", original=True, quick=False)
    if "intel" not in result.hosts[0].cpu.lower():
        assert "finds no such device" in result.rows[0].problem
        pytest.skip("the plugin offers only Intel's devices")
    assert [(row.status, row.offload.cpu_nodes) for row in result.rows] == [("ok", 0)] * 3
    assert all(row.latency_ms for row in result.rows)
    shapebench.build(layer, backend=backend, dim="seq=8", out=out)
    assert [node.op_type for node in onnx.load(out / "files/model.onnx").graph.node] == [
        "EPContext"
    ]
    feeds = {"x": np.ones((1, 8, 8), np.float32), "mask": np.zeros((1, 8), np.int64)}
    assert not shapebench.load(out).run(feeds)["y"].any()


def test_nodes_that_are_taken_one_by_one_form_partitions():
    wiring = {"a": "x", "d": "a", "b": "ad", "y": "b"}
    nodes = [Node(name, "", list(inputs), [name]) for name, inputs in wiring.items()]
    assert [offload._stages(nodes, on_cpu) for on_cpu in ("d", "y", "")] == [2, 1, 1]


def test_a_gpus_figures_with_the_cpu_as_the_device(tmp_path, monkeypatch):
    me = os.getpid()
    (program := tmp_path / "nvidia-smi").write_text(
        f'#!/bin/sh\ncase "$1" in *used_memory) printf "1, 9\\n{me}, 300\\n";;\n'
        f'*) printf "1, Other\\n{me}, NVIDIA L4\\n";; esac'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    model = direct.parse(SPLIT).SerializeToString()
    plain = import_runtime().InferenceSession(model, providers=["CPUExecutionProvider"])
    sessions = [first := GpuSession(plain, Notes(), "cpu"), first.sibling()]
    assert first.device_ms() is None
    first.run({"x": np.eye(4, dtype=np.float32)})
    assert first.device_ms() > 0
    assert sum(each.device_mb() for each in sessions) == 300
    assert first.notes.facts == {"gpu": "NVIDIA L4"}
