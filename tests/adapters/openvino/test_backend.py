import os
import subprocess
import sys
from importlib.metadata import version

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import direct
import tiny
from shapebench.backend import Resources, Unsupported
from shapebench.backends import registry
from shapebench_openvino import OpenVino, Options
from shapebench_openvino.runtime import core

NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(2, 64, 64)).astype(np.float32)

needs_bf16 = pytest.mark.skipif(
    core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name() != "bf16",
    reason="this CPU does not default to bf16",
)


def backend(**options):
    return OpenVino(Options(**options))


def product_error(chosen, tmp_path):
    """How far a product with constant weights is from NumPy's, and the precision reported."""
    model = direct.parse("g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    session = direct.session(chosen, model, tmp_path)
    return abs(session.run({"x": X})[0] - X @ WEIGHTS).max(), session.notes.precision


def test_telemetry_is_off_before_the_runtime_loads():
    names = ("OPENVINO_TELEMETRY_OPTOUT", "openvino", "shapebench_openvino", "OpenVino")
    assert direct.setting_when_imported(*names) == "1"


def test_the_telemetry_client_is_not_imported_but_the_converter_can_still_be_had():
    code = """
import sys, shapebench_openvino as adapter
assert adapter.OpenVino(adapter.Options()).probe().can_run
assert "openvino_telemetry" not in sys.modules
import openvino
assert callable(openvino.convert_model)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("device", ["CPU", "auto", "hetero:cpu"])
def test_a_reloaded_artifact_computes_in_fp32(device, tmp_path):
    error, precision = product_error(backend(device=device), tmp_path)
    assert error < 1e-4 and precision == "fp32"


@needs_bf16
def test_the_remark_on_bf16_gives_a_string_that_adds_that_row(tmp_path):
    (remark,) = backend().probe().remarks
    lossy = registry.choose(remark.partition(" -b ")[2]).create()
    error, precision = product_error(lossy, tmp_path)
    assert 1e-2 < error < 1 and precision == lossy.precision == "bf16"
    assert not lossy.probe().remarks


def test_a_precision_that_the_cpu_lacks_is_reported_as_what_really_runs(tmp_path):
    error, precision = product_error(backend(precision="fp16"), tmp_path)
    has_fp16 = "FP16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    assert (precision == "fp16") == has_fp16
    assert (error < 1e-4) == (precision == "fp32")


def test_eight_bit_weights_do_not_quantize_the_activations(tmp_path):
    weights = RANDOM.integers(0, 256, (64, 64), np.uint8)
    model = direct.parse("""g (float[64, 64] x) => (float[64, 64] y) <float s = {0.01}> {
        f = Cast<to = 1>(q)  w = Mul(f, s)  y = MatMul(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "q"))
    (y,) = direct.session(backend(), model, tmp_path).run({"x": X})
    assert abs(y - X @ (weights * 0.01)).max() < 1e-3


def test_the_thread_count_is_what_openvino_really_took(tmp_path):
    def threads(asked):
        return direct.session(backend(), NEGATE, tmp_path, resources=Resources(asked)).notes.threads

    assert threads(1) == 1
    assert threads(10_000) <= os.cpu_count()


def test_threads_are_pinned_only_on_request(tmp_path):
    assert direct.session(backend(), NEGATE, tmp_path).notes.facts["pinning"] == "off"


def test_a_device_that_is_not_here_is_unavailable_and_the_others_are_listed():
    probe = backend(device="abacus").probe()
    assert not probe.can_run and "no device ABACUS" in probe.problem and "CPU" in probe.remedy


def test_inputs_bind_even_if_openvino_renames_them_or_never_reads_them(tmp_path):
    text = """g (float[1] unused, float[1] x, float[1] z) => (float[1] y) {
        kept = Dropout(x)  y = Sub(kept, z) }"""
    feeds = {"z": np.float32([1]), "x": np.float32([5]), "unused": np.float32([9])}
    assert direct.session(backend(), text, tmp_path).run(feeds)[0] == 4


def test_a_call_does_not_write_into_the_input_of_an_earlier_one(tmp_path):
    session, first, second = direct.session(backend(), NEGATE, tmp_path), *np.eye(2, dtype="f4")
    second.flags.writeable = False  # OpenVINO would copy this one into the tensor that it holds.
    session.run({"x": first})
    assert_array_equal(session.run({"x": second})[0], [0, -1])
    assert_array_equal(first, [1, 0])


def test_bfloat16_goes_in_and_comes_out(tmp_path):
    text = "g (bfloat16[2] x) => (bfloat16[4] y) { y = Concat<axis = 0>(x, x) }"
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    (y,) = direct.session(backend(), text, tmp_path).run({"x": x})
    assert y.dtype == x.dtype and y.tolist() == [1.5, -3] * 2


def test_integers_beyond_32_bits_are_refused_and_arithmetic_on_them_is_remarked(tmp_path):
    text = "g (int64[1] x) => (int64[1] y) { y = Add(x, x) }"
    artifact, notes = direct.build(backend(), text, tmp_path)
    session = backend().load(artifact, Resources())
    assert "in 32 bits" in notes.remarks[0] and session.run({"x": np.array([21])})[0] == 42
    with pytest.raises(Unsupported, match="'x' holds values beyond 32 bits"):
        session.run({"x": np.array([2**40])})


def test_integer_division_is_remarked(tmp_path):
    text = "g (int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }"
    assert "exact up to 2**24" in direct.build(backend(), text, tmp_path)[1].remarks[0]


def test_arithmetic_on_sizes_gets_no_remark(tmp_path):
    text = "g (float[N] x) => (int64[1] y) { size = Shape(x)  y = Add(size, size) }"
    assert not direct.build(backend(), text, tmp_path)[1].remarks


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("g (float[2] x) => (float[2] y) { y = custom.Foo(x) }", "custom.Foo"),
        (NEGATE.replace("float", "double"), "'x' is float64"),
        ("g (string[2] x) => (string[2] y) { y = Identity(x) }", "'x' has the type str"),
    ],
)
def test_what_it_cannot_take_is_declined_by_name_without_source_locations(text, reason, tmp_path):
    with pytest.raises(Unsupported, match=reason) as caught:
        direct.build(backend(), text, tmp_path)
    assert ".cpp" not in str(caught.value)


def test_every_candidate_is_a_valid_option_that_stays_in_fp32(tmp_path):
    for change in backend().candidates():
        error, precision = product_error(backend(**change), tmp_path)
        assert error < 1e-4 and precision == "fp32", change


@pytest.mark.skipif(version("openvino") < "2026.5", reason="older ones may drop an empty output")
def test_a_frozen_branch_may_leave_an_output_empty(tmp_path):
    text = """g (float[2, 3] x, bool flag) => (float[2, 3] y, float[?, 3] z) { y = Neg(x)
        z = If(flag) <then_branch = t () => (float[0, 3] a) { a = Identity(nothing) },
                      else_branch = e () => (float[2, 3] b) { b = Abs(x) }> }"""
    path = tiny.save(tmp_path / "m.onnx", text, nothing=np.zeros((0, 3), np.float32))
    assert tiny.statuses(tiny.run(path, "openvino", freeze="flag=1")) == {"openvino static": "ok"}
