"""An artifact whose weights are blocked for another CPU is refused, wherever it is opened."""

import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import direct
import shapebench
from shapebench.backend import Resources
from shapebench.deploy import cpu
from shapebench.deploy.manifest import checksums_of
from shapebench_onnxruntime import OnnxRuntime, Options, layout

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the layout is x86's")

HERE, THERE = (16, 8) if "avx512f" in cpu.instruction_sets() else (8, 16)
REFUSAL = f"blocks of {THERE} channels, and this CPU uses {HERE}. Build it again"
PORTS = "(float[1, 32, 4, 4] x, bool flag) => (float[1, 32, 4, 4] y)"
GRAPHS = {
    "plain": f"g {PORTS} {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}",
    "branch": f"""g {PORTS} {{ y = If(flag) <
        then_branch = t () => (float[1, 32, 4, 4] a) {{ a = Conv<pads = [1, 1, 1, 1]>(x, w) }},
        else_branch = e () => (float[1, 32, 4, 4] b) {{ b = Neg(x) }}> }}""",
}
FEEDS = {"x": np.random.default_rng(0).random((1, 32, 4, 4), np.float32), "flag": np.array(True)}


def convolution(kind="plain"):
    model, w = direct.parse(GRAPHS[kind]), np.random.default_rng(1).random((32, 32, 3, 3), "f")
    owner = model.graph if kind == "plain" else model.graph.node[0].attribute[0].g
    owner.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return model


def assert_right(got):
    (want,) = onnxruntime.InferenceSession(convolution().SerializeToString()).run(None, FEEDS)
    np.testing.assert_allclose(got, want, rtol=1e-4)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    onnx.save(convolution(), folder / "conv.onnx")
    return shapebench.build(folder / "conv.onnx", backend="onnxruntime", out=folder / "out").path


@pytest.fixture
def artifact(built, tmp_path):
    return shutil.copytree(built, tmp_path / "artifact")


def rewrite_manifest(artifact, **changes):
    path, changes["checksums"] = artifact / "manifest.json", checksums_of(artifact)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_an_artifact_and_its_example_run_at_their_own_block_size(artifact):
    assert json.loads((artifact / "files/nchwc.json").read_text()) == {"block_size": HERE}
    assert_right(shapebench.load(artifact).run(FEEDS)["y"])
    printed = subprocess.check_output([sys.executable, artifact / "example.py"], text=True)
    assert printed.startswith("y float32 (1, 32, 4, 4)")


def test_another_block_size_is_refused(artifact):
    (artifact / "files/nchwc.json").write_text(json.dumps({"block_size": THERE}))
    rewrite_manifest(artifact)
    with pytest.raises(shapebench.Error, match=REFUSAL):
        shapebench.load(artifact)


@pytest.mark.parametrize(("built_with", "loaded_with"), [(8, 16), (16, 8), (8, 8), (16, 16)])
def test_an_artifact_of_the_first_release_goes_by_its_manifest(
    artifact, monkeypatch, built_with, loaded_with
):
    flags = {8: ("avx2", "sse2"), 16: ("avx2", "avx512f", "sse2")}
    (artifact / "files/nchwc.json").unlink()
    shutil.rmtree(artifact / "expected", ignore_errors=True)
    rewrite_manifest(artifact, instruction_sets=flags[built_with])
    monkeypatch.setattr(cpu, "instruction_sets", lambda: flags[loaded_with])
    monkeypatch.setattr(layout, "block_size", lambda: loaded_with)
    if built_with == loaded_with:
        assert_right(shapebench.load(artifact).run(FEEDS)["y"])
    else:
        with pytest.raises(shapebench.Error, match=r"blocks of 8 channels|a CPU with avx512f"):
            shapebench.load(artifact)


@pytest.mark.parametrize(
    ("kind", "bundled"), [("plain", False), ("plain", True), ("branch", False)]
)
def test_the_example_refuses_another_block_size(tmp_path, monkeypatch, kind, bundled):
    monkeypatch.setattr(layout, "block_size", lambda: THERE)
    backend, resources = OnnxRuntime(Options()), Resources(bundled=bundled)
    files, _ = direct.build(backend, convolution(kind), tmp_path, resources=resources)
    with pytest.raises(RuntimeError, match=REFUSAL):
        exec(backend.example(files, resources), {})


def test_the_remedy_gives_an_artifact_for_any_block_size(tmp_path, monkeypatch):
    backend = OnnxRuntime(Options(optimize="extended"))
    files, notes = direct.build(backend, convolution(), tmp_path)
    monkeypatch.setattr(layout, "block_size", lambda: THERE)
    assert not notes.tied_to_cpu
    assert_right(backend.load(files, Resources()).run(FEEDS)[0])
