import json
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import direct
from shapebench.backend import BuildJob, Offload, Resources, Unsupported
from shapebench_models import SAMPLES
from shapebench_onnxruntime import OnnxRuntime, Options
from shapebench_onnxruntime.outline import repeats_initializers
from shapebench_onnxruntime.providers import Provider
from shapebench_onnxruntime.settings import Settings

NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"


def backend(**options):
    return OnnxRuntime(Options(**options))


def operators(artifact):
    return {node.op_type for node in onnx.load(artifact / "model.onnx").graph.node}


def test_telemetry_is_off_before_the_runtime_loads():
    names = ("ORT_DISABLE_TELEMETRY", "onnxruntime", "shapebench_onnxruntime", "OnnxRuntime")
    assert direct.setting_when_imported(*names) == "1"


@pytest.mark.parametrize("provider", ["cuda", "cpuu"])
def test_a_provider_that_is_not_here_never_falls_back_to_the_cpu(provider, tmp_path):
    probe = backend(provider=provider).probe()
    assert not probe.can_run and f"no provider '{provider}'" in probe.problem
    with pytest.raises(LookupError, match=r"only .*cpu"):
        direct.build(backend(provider=provider), NEGATE, tmp_path)


def test_a_provider_that_takes_no_node_declines(tmp_path):
    with pytest.raises(Unsupported, match="cpu_fallback=true"):
        direct.build(backend(provider="azure"), NEGATE, tmp_path)  # It has no kernels of its own.
    _, notes = direct.build(backend(provider="azure", cpu_fallback=True), NEGATE, tmp_path)
    tells = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")
    assert notes.offload == (Offload(1, 0, {"Neg": 1}) if tells else None)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_not_said_to_decline_nodes():
    settings = Settings.of(Options(provider="azure"), Resources(), optimized=False)
    without_libraries = replace(settings, provider=Provider("CUDAExecutionProvider"))
    with pytest.raises(RuntimeError, match="CUDAExecutionProvider did not start"):
        without_libraries.open(direct.parse(NEGATE).SerializeToString())


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({"provider": "cuda"}, "fp32"),
        ({"provider": "tensorrt"}, "tf32"),
        ({"provider": "coreml"}, "fp32"),
        ({"provider": "coreml", "provider_options": ("ModelFormat:NeuralNetwork",)}, "fp16"),
        ({"provider": "cuda", "provider_options": ("use_tf32:1",)}, "tf32"),
        ({"provider": "tensorrt", "provider_options": ("trt_fp16_enable:True",)}, "fp16"),
    ],
)
def test_a_providers_lower_precision_makes_the_row_lossy(options, precision):
    assert backend(**options).precision == precision


def test_external_weights_are_copied_into_the_artifact(tmp_path):
    weights = np.arange(4096, dtype=np.float32)
    model = direct.parse("g (float[4096] x) => (float[4096] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (out := tmp_path / "out").mkdir()
    ports = direct.specs(model.graph.input), direct.specs(model.graph.output)
    backend().build(BuildJob(tmp_path / "m.onnx", *ports), out)
    (tmp_path / "m.data").unlink()
    assert_array_equal(backend().load(out, Resources()).run({"x": weights})[0], 2 * weights)


def test_without_aot_the_users_file_is_opened_in_place(tmp_path):
    artifact, _ = direct.build(backend(aot=False), NEGATE, tmp_path)
    (contents,) = artifact.iterdir()
    assert json.loads(contents.read_text())["model"] == str(artifact.parent / "source.onnx")
    assert not backend(aot=False).ahead_of_time


@pytest.mark.parametrize(
    ("fusion", "operator"),
    [("SkipLayerNorm", "SkipLayerNormalization"), ("MatMulAdd", "Gemm")],
)
def test_a_disabled_fusion_is_missing_from_the_artifact(fusion, operator, tmp_path):
    text = """
    g (float[1, 4, 2] x, float[2, 2] w, float[4, 2] z) => (float[1, 4, 2] y, float[4, 2] v)
        <float[2] ones = {1, 1}> {
        n = Neg(x)  s = Add(x, n)  y = LayerNormalization(s, ones, ones)
        m = MatMul(z, w)  v = Add(m, ones) }"""
    assert operator in operators(direct.build(backend(), text, tmp_path)[0])
    assert operator not in operators(direct.build(backend(disable=(fusion,)), text, tmp_path)[0])


def test_an_unknown_fusion_is_refused_where_the_runtime_would_ignore_it():
    with pytest.raises(ValueError, match=r"no fusion is called 'Gleu'; choose from .*Gelu"):
        Options(disable=("Gleu",))


def test_only_the_highest_level_ties_an_artifact_to_its_cpu(tmp_path):
    model = SAMPLES["convnet"].build()
    artifact, notes = direct.build(backend(optimize="extended"), model, tmp_path)
    domains = {node.domain for node in onnx.load(artifact / "model.onnx").graph.node}
    assert not notes.tied_to_cpu and "com.microsoft.nchwc" not in domains
    assert direct.build(backend(), model, tmp_path)[1].tied_to_cpu


@pytest.mark.parametrize(("threads", "concurrency"), [(1, 1), (3, 1), (3, 2)])
def test_the_pool_and_the_callers_add_up_to_the_thread_limit(threads, concurrency, tmp_path):
    resources = Resources(threads, concurrency)
    assert direct.session(backend(), NEGATE, tmp_path, resources=resources).notes.threads == threads


def test_eight_bit_weights_do_not_quantize_the_activations(tmp_path):
    random = np.random.default_rng(0)
    weights, x = random.integers(-127, 128, (64, 64), np.int8), random.random((8, 64), np.float32)
    model = direct.parse("""g (float[8, 64] x) => (float[8, 64] y) <float s = {0.01}> {
        w = DequantizeLinear(q, s)  y = MatMul(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "q"))
    (y,) = direct.session(backend(), model, tmp_path).run({"x": x})
    assert_allclose(y, x @ (weights * 0.01), atol=1e-4)


def test_strings_come_out_as_arrays_that_need_no_pickle(tmp_path):
    text = "g (string[2] x) => (string[4] y) { y = Concat<axis = 0>(x, x) }"
    (y,) = direct.session(backend(), text, tmp_path).run({"x": np.array(["a", "é"])})
    assert y.dtype.kind == "U" and y.tolist() == ["a", "é"] * 2


def test_bfloat16_goes_in_and_comes_out(tmp_path):
    text = "g (bfloat16[2] x) => (bfloat16[4] y) { y = Concat<axis = 0>(x, x) }"
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    (y,) = direct.session(backend(), text, tmp_path).run({"x": x})
    assert y.dtype == x.dtype and y.tolist() == [1.5, -3] * 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("g (float[2] x) => (float[2] y) { y = custom.Foo(x) }", "custom:Foo"),
        ("g (int16[2] x) => (int16[2] y) { y = Relu(x) }", "Relu"),
    ],
)
def test_what_it_cannot_take_is_declined_by_name(text, reason, tmp_path):
    with pytest.raises(Unsupported, match=reason):
        direct.build(backend(), text, tmp_path)


def test_an_error_in_a_call_names_the_node_and_no_source_file(tmp_path):
    text = "g (float[2] x, int64 i) => (float y) { [pick] y = Gather(x, i) }"
    session = direct.session(backend(), text, tmp_path)
    with pytest.raises(RuntimeError, match=r"^Gather 'pick': indices element out of data bounds"):
        session.run({"x": np.float32([1, 2]), "i": np.array(7)})


def test_every_candidate_is_a_valid_option_that_keeps_the_answer(tmp_path):
    for change in backend().candidates():
        session = direct.session(backend(**change), NEGATE, tmp_path)
        assert session.run({"x": np.float32([1, 2])})[0].tolist() == [-1, -2]


def test_builds_for_a_bundle_share_large_weights_and_load_them_from_hard_links(tmp_path):
    w, bias = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    resources, artifacts = Resources(bundled=True), {}
    for rows in (1, 4):
        ports = f"(float[{rows}, 256] x) => (float[{rows}, 256] y)"
        model = direct.parse(f"g {ports} {{ p = MatMul(x, w)  y = Add(p, b) }}")
        model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(bias[0], "b"))
        artifacts[rows], _ = direct.build(backend(), model, tmp_path, resources=resources)
    (first,), (second,) = (artifact.glob("*.bin") for artifact in artifacts.values())
    assert first.read_bytes() == second.read_bytes() == w.tobytes()
    second.unlink()
    second.hardlink_to(first)
    for rows, artifact in artifacts.items():
        (y,) = backend().load(artifact, resources).run({"x": w[:rows]})
        assert_allclose(y, w[:rows] @ w + bias[0], atol=1e-3)
    assert "force_spinning_stop" in backend().example(artifacts[1], resources)


@pytest.mark.parametrize("external", [False, True])
def test_the_reference_opens_a_model_of_ir_version_3_and_feeds_its_defaults(tmp_path, external):
    text = "g (float[2] x, float[2] location) => (float[2] y) { y = Add(x, location) }"
    model, x = direct.parse(text, ir_version=3, opset=8), np.float32([1, 2])
    model.graph.initializer.append(onnx.numpy_helper.from_array(x * 10, "location"))
    if external:
        onnx.external_data_helper.convert_model_to_external_data(model, size_threshold=0)
    session = direct.session(backend(aot=False, optimize="none"), model, tmp_path)
    assert session.run({"x": x})[0].tolist() == [11, 22]
    if not external:
        assert session.run({"x": x, "location": x})[0].tolist() == [2, 4]


def test_weights_inside_a_branch_are_built_and_loaded(tmp_path):
    text = """g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) <float[2] w = {2, 3}> { a = Mul(x, w) },
        else_branch = e () => (float[2] b) { b = Neg(x) }> }"""
    feeds = {"c": np.array(True), "x": np.ones(2, np.float32)}
    assert_array_equal(direct.session(backend(), text, tmp_path).run(feeds)[0], [2, 3])

    onnx.save(model := direct.parse(text), tmp_path / "once.onnx")
    weights = model.graph.node[0].attribute[0].g.initializer
    weights.append(weights[0])  # As older releases save it.
    onnx.save(model, tmp_path / "twice.onnx")
    assert repeats_initializers(tmp_path / "twice.onnx")
    assert not repeats_initializers(tmp_path / "once.onnx")
