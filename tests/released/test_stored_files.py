"""Each kind of file, as the release wrote it with the frozen plugin, opens whole.

tests/core/stored has more. The artifact's `model.onnx`, which loading does not need, is left out.
"""

import contextlib
import html
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shapebench


@pytest.fixture(autouse=True)
def program(release, tmp_path):
    """Work in a copy of the files, beside the two models that they were made from."""
    names = runpy.run_path(str(release / "program.py"))
    with contextlib.chdir(shutil.copytree(release / "stored", tmp_path / "stored")):
        names["save"]("layer.onnx", names["LAYER"])
        names["save"]("other.onnx", names["LAYER"].replace("3, 4}", "3, 5}"))
        yield names


def stored(name):
    return json.loads(Path(name).read_text(encoding="utf-8"))


def as_far_as(new, old):
    """The new document without the fields that have been added since the old one."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: as_far_as(new[key], old[key]) for key in new if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_far_as, new, old))
    return new


def assert_whole(document, old):
    assert as_far_as(json.loads(document.to_json()), old) == old


def run(model, **keywords):
    least = {"quick": True, "launches": 1, "threads": 1, "warm_up": 0, "original": False}
    return shapebench.run(model, backend="onnxruntime", **least, **keywords)


def report(*arguments):
    command = [sys.executable, "-m", "shapebench_cli", "report", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def test_a_gates_result_keeps_its_failures():
    assert_whole(shapebench.Result.read("baseline.json"), stored("baseline.json"))
    junit = report("baseline.json", "--format", "junit")
    for words in ("outputs differ", "over the limit of 0.001 ms", "has no usable row"):
        assert words in junit


@pytest.mark.parametrize(("kind", "name"), [("Changes", "changes"), ("Diagnosis", "diagnosis")])
def test_a_document_opens_as_its_type(kind, name):
    old = stored(f"{name}.json")
    assert_whole(getattr(shapebench, kind).model_validate(old), old)


def test_a_report_draws_an_inspection_beside_a_result():
    page = report("inspection.json", "baseline.json", "--format", "html")
    peak = stored("inspection.json")["fixed"]["memory"]["peak_node"]
    assert f"The peak is at {peak}" in html.unescape(page)
    assert "frozen static (old)" in page


@pytest.mark.parametrize(("model", "passes"), [("layer.onnx", True), ("other.onnx", False)])
def test_a_golden_set_holds_a_model_to_its_outputs(model, passes):
    result = run(model, inputs="golden.npz")
    assert result.workloads[0].data == "golden"
    assert (not result.failures) == passes


def test_a_workload_log_is_replayed():
    mix = run("layer.onnx", workload="workload.csv", requests=8).workloads[0].mix
    assert (mix.source_requests, mix.shapes) == (8, 3)


def test_an_artifact_loads(program):
    with shapebench.load("artifact") as model:
        assert model.run({"x": program["X"]})["y"].tolist() == program["Y"].tolist()


def test_a_bundle_sends_each_shape_to_its_build(program, monkeypatch):
    """Its clone is 1x4x2, and takes shorter requests padded."""
    from shapebench_frozen import Interpreter

    calls, compute = [], Interpreter.run

    def watched(session, feeds):
        calls.append((session, feeds["x"].shape))
        return compute(session, feeds)

    monkeypatch.setattr(Interpreter, "run", watched)
    with shapebench.load("bundle") as model:
        for batch, seq in [(1, 4), (1, 3), (2, 5)]:
            x = np.arange(batch * seq * 2, dtype=np.float32).reshape(batch, seq, 2) - 3
            assert model.run({"x": x})["y"].tolist() == np.maximum(x @ program["W"], 0).tolist()
    (exact, padded, fallback), shapes = zip(*calls, strict=True)
    assert shapes == ((1, 4, 2), (1, 4, 2), (2, 5, 2))
    assert exact is padded is not fallback


def test_a_suite_resumes_without_running_again():
    """Running any model again would change its times."""
    old = stored("suite.result.json")
    resumed = shapebench.suite("suite.toml", out="suite.result.json", resume=True)
    assert_whole(resumed, old)


def test_expected_outputs_of_the_first_version_are_checked(release, monkeypatch):
    from shapebench_frozen import Interpreter

    shutil.copytree(release.parents[1] / "core" / "stored" / "1" / "expected", "artifact/expected")
    monkeypatch.setattr("shapebench.deploy.cpu.identity", lambda: "another")
    right = Interpreter.run
    with monkeypatch.context() as wrong:
        wrong.setattr(Interpreter, "run", lambda *both: [y + 1 for y in right(*both)])
        with pytest.raises(shapebench.Error, match="wrong outputs on this CPU"):
            shapebench.load("artifact")
    shapebench.load("artifact").close()
