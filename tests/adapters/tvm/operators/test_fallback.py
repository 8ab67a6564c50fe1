import numpy as np
import pytest

from shapebench.backend import Unsupported


@pytest.mark.parametrize("n", [3, "n"])
def test_an_operator_without_a_rule_runs_and_is_reported(build, n):
    nodes = "r = Exp(x)  h = Hardmax(r)  y = Add(h, x)  y2 = Hardmax(y)"
    built = build(nodes, x=(n, 7)).agrees({"n": 2}, {"n": 5})
    assert built.notes.facts["fallbacks"] == "2 Hardmax"
    assert any("fell back" in remark and "Hardmax" in remark for remark in built.notes.remarks)


@pytest.mark.parametrize(
    ("node", "variant"),
    [
        ("RoiAlign<spatial_scale=0.5>(x, boxes, zero)", "half_pixel"),
        ("LpPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(x)", "ceil_mode"),
        ("MaxUnpool<kernel_shape=[2, 2], pads=[1, 0, 1, 0]>(x, places)", "pads"),
        ('GridSample<mode="nearest", padding_mode="reflection">(x, grid)', "reflection"),
    ],
)
def test_what_the_importer_gets_wrong_is_declined(build, node, variant):
    constants = {"boxes": [[0.0, 0, 3, 3]], "zero": [0], "grid": (1, 2, 2, 2)}
    constants["places"] = np.zeros((1, 1, 4, 4), np.int64)
    with pytest.raises(Unsupported, match=f"{variant}.*gets wrong"):
        build(f"y = {node}", constants, x=(1, 1, 4, 4))


def test_operators_that_tvm_lacks_are_named(build):
    with pytest.raises(Unsupported, match=r"TVM cannot import Det, custom\.Relu"):
        build("y = Det(x)  y2 = custom.Relu(x)", x=(2, 2))


def test_a_size_that_depends_on_values_is_declined(build):
    with pytest.raises(Unsupported, match="NonZero 'nonzero0'"):
        build("y = NonZero(x)", x=np.ones(3, np.float32))


@pytest.mark.parametrize("schedule", ["shapebench", "stock"])
def test_a_variant_that_the_importer_refuses_is_declined(build, schedule):
    with pytest.raises(Unsupported, match=r"cannot import.*dtype mismatch"):
        build("y = EyeLike<dtype=11>(x)", options={"schedule": schedule}, x=(2, 2))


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
