import numpy as np
import pytest

from shapebench.backend import Unsupported


@pytest.mark.parametrize("n", [3, "n"])
def test_an_operator_without_a_rule_runs_and_is_reported(build, n):
    nodes = "r = Exp(x)  h = Hardmax(r)  y = Add(h, x)  y2 = ScatterND(y, where, what)"
    built = build(nodes, {"where": [[1]], "what": (1, 7)}, x=(n, 7)).agrees({"n": 2}, {"n": 5})
    assert built.notes.facts["fallbacks"] == "1 Hardmax, 1 ScatterND"
    assert any("fell back" in remark and "Hardmax" in remark for remark in built.notes.remarks)


def test_several_results(build):
    build("y, yi = TopK(x, k)", {"k": [3]}, x=(2, 11)).agrees()


def test_operators_that_tvm_lacks_are_named(build):
    with pytest.raises(Unsupported, match=r"TVM cannot import Det, custom\.Relu"):
        build("y = Det(x)  y2 = custom.Relu(x)", x=(2, 2))


def test_a_size_that_depends_on_values_is_declined(build):
    with pytest.raises(Unsupported, match="NonZero 'nonzero0'"):
        build("y = NonZero(x)", x=np.ones(3, np.float32))


@pytest.mark.parametrize("schedule", ["shapebench", "stock"])
def test_a_variant_that_the_importer_refuses_is_declined(build, schedule):
    with pytest.raises(Unsupported, match=r"cannot import.*TopK k must be a constant"):
        build("y, yi = TopK(x, k)", options={"schedule": schedule}, x=(2, 11), k=np.int64([3]))


@pytest.mark.parametrize("error", [ValueError, NotImplementedError, KeyError])
@pytest.mark.parametrize(
    ("schedule", "broken"),
    [
        ("shapebench", "shapebench_tvm.compiler.build.compile_module"),
        ("shapebench", "shapebench_tvm.compiler.operators.fallback._described"),
        ("shapebench", "onnx_ir.to_proto"),
        ("shapebench", "tvm.relax.op.one_hot"),
        ("stock", "tvm.relax.op.one_hot"),
        ("stock", "tvm.compile"),
    ],
)
def test_a_fault_beside_a_fallback_is_no_decline(build, monkeypatch, schedule, broken, error):
    def fail(*_, **__):
        raise error("planted")

    monkeypatch.setattr(broken, fail)
    with pytest.raises(error, match="planted"):
        build("y = Hardmax(x)", options={"schedule": schedule}, x=(3, 7))
