import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

import shapebench
import tiny
from shapebench import Error
from shapebench.analysis.quality import quality_of, shortfalls
from shapebench.config.quality import QualityThresholds
from shapebench.hosts.local import LocalHost
from shapebench.results.listings import listings
from shapebench.results.wording import quality_text
from tiny import run

CLASSIFIER = "g (float[batch, 16] x) => (float[batch, 10] logits) { logits = MatMul(x, w) }"
WEIGHTS = np.random.default_rng(0).normal(size=(16, 10)).astype(np.float32)


@pytest.fixture
def classifier(tmp_path):
    return tiny.save(tmp_path / "m.onnx", CLASSIFIER, opset=11, w=WEIGHTS)


@pytest.fixture
def samples(tmp_path):
    (folder := tmp_path / "samples").mkdir()
    for number in range(24):
        np.save(folder / f"{number}.npy", np.random.default_rng(number).normal(size=(4, 16)))
    return folder


def test_converted_rows_are_lossy_and_judged_on_the_users_samples(classifier, samples):
    result = run(classifier, precision="fp32,fp16,int8", inputs=samples, min_cosine=0.999999)
    exact, half, eight = result.rows
    assert [(r.precision, r.lossy, r.status) for r in result.rows] == [
        ("fp32", False, "ok"),
        ("fp16", True, "ok"),
        ("int8", True, "ok"),
    ]
    assert (exact.quality, eight.quality.samples) == (None, 18)  # Six have calibrated it.
    assert 0.99 < eight.quality.cosine < half.quality.cosine < 1
    assert eight.quality.agreement > 0.9
    assert [failure.split(": ")[0] for failure in result.failures] == [eight.id]
    assert result.recommendations[0].use == [exact.id]
    assert not any("calibrated" in warning for warning in result.warnings)


def test_generated_calibration_data_is_warned_of_and_a_sweep_converts_once(classifier):
    result = run(classifier, precision="int8", dim="batch=1,2", dynamic=False)
    assert [(row.variant, row.status) for row in result.rows] == [(None, "ok"), ("int8", "ok")] * 2
    assert any("calibrated on generated inputs" in warning for warning in result.warnings)


def test_a_poor_variant_is_a_loss_and_no_mismatch(classifier, samples, tmp_path, plugins):
    poor = tiny.save(tmp_path / "poor.onnx", CLASSIFIER, w=np.ascontiguousarray(WEIGHTS[:, ::-1]))
    (tmp_path / "mine.py").write_text("def same(got, want):\n    return False, len(got)\n")
    standards = {"min_agreement": 0.9, "check": f"{tmp_path / 'mine.py'}:same"}
    result = run(classifier, variant=f"poor={poor}", inputs=samples, **standards)
    row = result.rows[1]
    assert (row.name, row.status, row.quality.agreement) == ("onnxruntime static poor", "ok", 0)
    assert [failure.removeprefix(f"{row.id}: ") for failure in result.failures] == [
        "its agreement is 0.0000, under --min-agreement 0.9",
        "it fails your check: 24",
    ]
    assert (
        run(classifier, "faulty:fault=scale", variant={"poor": poor}).rows[1].status == "mismatch"
    )


def test_a_conversion_that_fails_costs_only_its_rows(tmp_path):
    model = tiny.save(tmp_path / "m.onnx", "g (float[9] x) => (float[9] y) { y = Relu(x) }")
    result = run(model, precision="int8")
    assert [row.status for row in result.rows] == ["ok"]
    assert result.failures[0].startswith("--precision int8: ")


def test_a_standard_that_judges_no_row_fails(classifier):
    assert run(classifier, min_cosine=0.5).failures[0].startswith("no row is lossy")


def test_build_keeps_the_converted_model(classifier, tmp_path):
    built = shapebench.build(
        classifier, backend="onnxruntime", out=tmp_path / "out", precision="int8"
    )
    assert any(re.search("Against the original: cosine (0.99|1.00)", note) for note in built.notes)
    kept = onnx.load(tmp_path / "out" / "model.onnx")
    assert "QuantizeLinear" in {node.op_type for node in kept.graph.node}


def test_agreement_is_unverified_when_the_original_always_picks_one_class():
    want = [{"scores": np.float32([[n, 9]])} for n in range(3)]
    standards = QualityThresholds(min_agreement=0.5)
    loss = quality_of(want, want, want, standards)
    assert (loss.agreement, "one class" in loss.doubt) == (1, True)
    assert "agreement is unverified" in str(next(shortfalls("row", loss, standards)))


def test_cosine_and_agreement_by_hand():
    want = [{"y": np.float32([1, 0])}, {"y": np.float32([0, 1])}]
    loss = quality_of(
        [{"y": np.float32([3, 4])}, {"y": np.float32([0, 5])}], want, want, QualityThresholds()
    )
    assert (loss.cosine, loss.worst_cosine, loss.agreement) == pytest.approx((0.8, 0.6, 0.5))


def refuses(got, want):
    raise AssertionError("too far")


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        (lambda got, want: np.True_, (True, None)),
        (lambda got, want, inputs: len(inputs) > 1, (False, None)),
        (lambda got, want: (False, 0.25), (False, "0.25")),
        (lambda got, want: 0.5, (False, "it returned 0.5, not True or False")),
        (lambda got, want: np.array([True, False]), (False, None)),
        (lambda got, want: None, (True, None)),
        (refuses, (False, "too far")),
        (lambda got, want: got[7], (False, "it raised IndexError: list index out of range")),
    ],
)
def test_a_check_may_answer_in_several_ways(check, outcome):
    sets = [{"y": np.ones(3)}]
    loss = quality_of(sets, sets, sets, QualityThresholds(check=check))
    assert (loss.check_passed, loss.check_said) == outcome


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"precision": "bf16"}, "openvino:precision=bf16"),
        ({"precision": "in8"}, "Did you mean 'int8'"),
        ({"variant": "other.onnx"}, "needs a name and a file"),
        ({"min_cosine": 99}, "is no share"),
        ({"check": "nowhere.py:f"}, "there is no file"),
        ({"check": f"{__file__}:refuse"}, "Did you mean 'refuses'"),
    ],
)
def test_bad_usage_is_refused(layer, keywords, message):
    with pytest.raises(Error, match=message):
        run(layer, dim="seq=4", **keywords)


DETECTOR = """g (float[1, 6, 32] x) => (float[1, 6, 32] y) {{
    unit = Sigmoid(x)
    exact = Mul(unit, scales)
    step = Constant <value_float = 2.51> ()
    {}
}}"""


def test_lost_channels_are_reported_and_fail_any_least_cosine(tmp_path):
    scales = np.float32([640, 640, 640, 640, 1, 1])[:, None]
    model = tiny.save(tmp_path / "m.onnx", DETECTOR.format("y = Identity(exact)"), scales=scales)
    rounding = "q = QuantizeLinear(exact, step)\n y = DequantizeLinear(q, step)"
    variant = {"q": tiny.save(tmp_path / "q.onnx", DETECTOR.format(rounding), scales=scales)}
    said = "channels 4..5 along axis 1 of 'y'"

    result = run(model, variant=variant)
    quality = result.rows[1].quality
    assert quality.cosine > 0.9999
    assert [(each.output, each.axis, each.channels) for each in quality.lost_channels] == [
        ("y", 1, [4, 5])
    ]
    assert (result.failures, any(said in warning for warning in result.warnings)) == ([], True)
    assert said in quality_text(quality)
    assert "2 of 6" in next(listings(result, result.workloads[0], False)).lines[0]
    (failure,) = run(model, variant=variant, min_cosine=0.99).failures
    assert said in failure


def test_int8_does_not_saturate_on_this_cpu(tmp_path):
    """Large weights of one sign meet large activations, in a layer that runs in integers."""
    text = """g (float[1, 16, 8, 8] x) => (float[1, 16, 8, 8] y) {
        positive = Sigmoid(x)
        y = Conv(positive, w)
    }"""
    signs = np.repeat(np.float32([1, -1]), 8).reshape(1, 16, 1, 1)
    weights = signs * np.random.default_rng(0).uniform(0.9, 1, (16, 16, 1, 1)).astype(np.float32)
    row = run(tiny.save(tmp_path / "m.onnx", text, w=weights), precision="int8").rows[1]
    assert row.quality.cosine > 0.999


@pytest.mark.parametrize(
    ("system", "instruction_sets", "peak", "kind"),
    [
        ("Linux x86_64", ("avx2", "avx512f"), 64, "seven_bit_weights"),
        ("Windows AMD64", ("avx2", "avx_vnni"), 127, "eight_bit_weights"),
        ("Linux aarch64", ("asimd",), 127, "eight_bit_weights"),
    ],
)
def test_the_host_decides_the_bits_of_the_weights(
    classifier, tmp_path, monkeypatch, system, instruction_sets, peak, kind
):
    host = replace(LocalHost().describe(), system=system, instruction_sets=instruction_sets)
    monkeypatch.setattr(LocalHost, "describe", lambda _: host)
    out = tmp_path / "out"
    built = shapebench.build(classifier, backend="onnxruntime", out=out, precision="int8")
    arrays = map(onnx.numpy_helper.to_array, onnx.load(out / "model.onnx").graph.initializer)
    assert max(abs(a.astype(int)).max() for a in arrays if a.dtype == np.int8) == peak
    assert [each.kind for each in built.findings if "bit" in each.kind] == [kind]


@pytest.mark.parametrize(
    "product",
    ["y = MatMul(x, w)", "y = Gemm <transB = 1> (x, w, b)", "t = Transpose(w) y = MatMul(x, t)"],
)
def test_int4_takes_every_form_of_a_product(product, tmp_path):
    w, b = (np.random.default_rng(0).standard_normal(s, np.float32) for s in ((64, 64), 64))
    model = tiny.save(
        tmp_path / "m.onnx", f"g (float[4, 64] x) => (float[4, 64] y) {{ {product} }}", w=w, b=b
    )
    exact, lossy = tiny.run(model, precision="int4").rows
    assert (lossy.status, lossy.precision) == ("ok", "int4")
    assert 0.98 < lossy.quality.cosine < 0.9999
    assert lossy.artifact_mb < exact.artifact_mb / 2
