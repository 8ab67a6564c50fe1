import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import shapebench
import tiny
from shapebench import Error

FEEDS = {"x": np.ones((1, 4, 8), np.float32), "mask": np.array([[1, 1, 0, 1]])}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    model = tiny.save(folder / "layer.onnx")
    expected = onnxruntime.InferenceSession(model).run(None, FEEDS)[0]
    shapebench.build(model, backend="onnxruntime", out=folder / "out", dim="seq=4", threads=1)
    model.unlink()
    return folder / "out", expected


@pytest.fixture
def artifact(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "moved here")


def test_a_manifest_that_has_gained_fields_still_opens(built, artifact):
    manifest = json.loads((artifact / "manifest.json").read_text())
    for part in (manifest, manifest["notes"], manifest["resources"], manifest["inputs"][0]):
        part["added_later"] = [1]
    (artifact / "manifest.json").write_text(json.dumps(manifest))
    with shapebench.load(artifact) as model:
        np.testing.assert_allclose(model.run(FEEDS)["y"], built[1], rtol=1e-5)


def test_a_built_artifact_checks_itself_on_another_cpu(artifact, monkeypatch):
    monkeypatch.setattr("shapebench.deploy.cpu.identity", lambda: "another")
    run = onnxruntime.InferenceSession.run
    with monkeypatch.context() as wrong:
        wrong.setattr(onnxruntime.InferenceSession, "run", lambda *a: [-y for y in run(*a)])
        with pytest.raises(Error, match="wrong outputs on this CPU"):
            shapebench.load(artifact)
    shapebench.load(artifact).close()


def test_an_artifact_runs_anywhere_without_its_source(built, artifact):
    with shapebench.load(artifact) as model:
        np.testing.assert_allclose(model.run(FEEDS)["y"], built[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        (FEEDS | {"x": np.ones((1, 5, 8), np.float32)}, r"\[1, 5, 8\], but .* takes \[1, 4, 8\]"),
        (FEEDS | {"x": np.ones((1, 4, 8))}, "float64, but the artifact takes float32"),
        ({"x": FEEDS["x"]}, "no value was given for mask"),
        (FEEDS | {"masks": 1}, "Did you mean 'mask'"),
    ],
)
def test_wrong_feeds_are_refused(artifact, feeds, message):
    with pytest.raises(Error, match=message):
        shapebench.load(artifact).run(feeds)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runtime_version": "0.1"}, "built for onnxruntime 0.1"),
        ({"instruction_sets": ["avx9000"]}, "a CPU with avx9000"),
        ({"architecture": "Plan9 mips"}, "built for Plan9 mips"),
        ({"manifest_version": 99}, "newer shapebench"),
        ({"inputs": 3}, "damaged"),
        ({"checksums": {"model.onnx": "0"}}, "damaged: .* has changed"),
        ({"checksums": {"gone": "0"}}, "damaged: .* is missing"),
    ],
)
def test_an_artifact_that_does_not_fit_is_refused(artifact, change, message):
    path = artifact / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(Error, match=message):
        shapebench.load(artifact)


def test_workers_and_deployments_import_only_numpy_and_the_runtime(artifact):
    program = f"""
import sys
before = set(sys.modules)
import shapebench, shapebench.workers.main, shapebench.workers.messages
import shapebench.workers.drivers.closed_loop, shapebench.workers.reference_tools
shapebench.load({str(artifact)!r})
print(*{{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
"""
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {"numpy", "onnxruntime", "shapebench", "shapebench_onnxruntime"}
    assert {name for name in names if not name.startswith("_")} == ours


def test_a_kept_dimension_stays_open_and_is_guarded(layer, tmp_path):
    shapebench.build(layer, backend="onnxruntime", out=tmp_path / "out", keep="seq")
    model = shapebench.load(tmp_path / "out")
    assert model.run(FEEDS)["y"].shape == (1, 4, 8)
    with pytest.raises(Error, match="with seq=4"):
        model.run(FEEDS | {"mask": np.array([[1]])})


@pytest.mark.usefixtures("plugins")
def test_a_wrong_build_leaves_the_last_good_one(layer, artifact):
    with pytest.raises(Error, match="mismatch"):
        shapebench.build(layer, backend="faulty:fault=scale", out=artifact, dim="seq=9")
    assert shapebench.load(artifact).run(FEEDS)


def test_a_folder_with_other_files_is_not_replaced(layer, artifact):
    (artifact / "notes.txt").write_text("mine")
    with pytest.raises(Error, match=r"it holds notes\.txt"):
        shapebench.build(layer, backend="onnxruntime", out=artifact, dim="seq=4")
