"""Sequences, maps and optionals, as inputs and as outputs."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import shapebench
import tiny
from tabular import classifier, save

STORED = Path(__file__).parents[1] / "stored" / "1" / "containers.npz"
RAGGED = """g (float[n, 4] x) => (seq(float[]) y) <float big = {{1000}}, float c = {{{}}}> {{
    boxes = Mul(x, big)
    mean = ReduceMean <keepdims = 0> (x)
    score = Mul(mean, c)
    y = SequenceConstruct(boxes, score) }}"""
EVERY_KIND = """g (seq(float[n]) items, optional(float[2]) bias, map(string, float) row)
    => (float[] picked, seq(float[]) both, optional(float[2]) same, seq(map(int64, float)) scores)
    <int64 third = {2}> {
    picked = SequenceAt(items, third)
    features = ai.onnx.ml.DictVectorizer <string_vocabulary = ["b", "a"]> (row)
    has = OptionalHasElement(bias)
    shifted = If(has) <
        then_branch = t () => (float[] p) { b = OptionalGetElement(bias)  p = Add(features, b) },
        else_branch = e () => (float[] q) { q = Neg(features) }>
    both = SequenceConstruct(picked, shifted)
    same = Identity(bias)
    scores = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (shifted) }"""


def outputs_failure(new, old, **keywords):
    result = tiny.run(new, baseline=old, **keywords)
    return " ".join(text for text in result.failures if "outputs" in text)


def test_every_row_of_a_model_with_every_kind_is_checked(tmp_path):
    model = save(tmp_path / "m.onnx", EVERY_KIND)
    result = tiny.run(model, dim="n=3", quick=False, original=True, threads=2, concurrency=2)
    assert [row.status for row in result.rows] == ["ok"] * 3
    assert any(note.startswith("Gave items 3 items") for note in result.notes)
    assert not [remark for row in result.rows for remark in row.remarks]  # Both branches ran.


def test_inspect_names_the_types(tmp_path):
    found = shapebench.inspect(save(tmp_path / "m.onnx", EVERY_KIND), dim="n=3")
    assert [(spec.dtype, spec.shape) for spec in found.fixed.inputs[:2]] == [
        ("sequence(float32)", (3,)),
        ("optional(float32)", (2,)),
    ]
    assert found.inputs[2].dtype == "map(str, float32)"
    assert found.outputs[3].dtype == "sequence(map(int64, float32))"


@pytest.mark.parametrize("opset", [None, 19])
def test_a_fixed_model_keeps_its_maps(tmp_path, opset):
    model, out = classifier(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    assert shapebench.fix(model, out, dim="n=2", opset=opset).status == "static"
    onnx.checker.check_model(out, full_check=True)
    feeds = {"x": np.float32([[1, 2], [0, -1]])}
    got, want = (onnxruntime.InferenceSession(each).run(None, feeds) for each in (out, model))
    assert got == want


def test_an_output_keeps_its_type_behind_an_unknown_operator(tmp_path):
    text = """g (float[2] x) => (seq(map(int64, float)) y) {
        maps = com.microsoft.Mystery(x)  y = Identity(maps) }"""
    fixed = shapebench.fix(save(tmp_path / "m.onnx", text), tmp_path / "out.onnx", verify=False)
    assert fixed.outputs[0].dtype == "sequence(map(int64, float32))"


def test_a_model_that_takes_a_map_can_be_static(tmp_path):
    text = """g (map(int64, float) x) => (float[] y) {
        row = ai.onnx.ml.DictVectorizer <int64_vocabulary = [5, 9, 2]> (x)  y = Neg(row) }"""
    fixed = shapebench.fix(save(tmp_path / "m.onnx", text), tmp_path / "out.onnx")
    assert (fixed.status, fixed.outputs[0].shape) == ("static", (1, 3))


def test_the_items_of_a_sequence_may_differ_in_a_kept_size(tmp_path):
    text = """g (seq(float[n]) x) => (int64[1] y) <int64 i = {0}, int64 j = {1}> {
        a = SequenceAt(x, i)  b = SequenceAt(x, j)  s = Shape(a)  t = Shape(b)  y = Sub(s, t) }"""
    shapebench.fix(save(tmp_path / "m.onnx", text), out := tmp_path / "out.onnx", keep="n")
    feeds = {"x": [np.ones(5, np.float32), np.ones(2, np.float32)]}
    assert onnxruntime.InferenceSession(out).run(None, feeds)[0] == [3]


def test_an_artifact_takes_and_gives_lists_dicts_and_none(tmp_path):
    model, out = save(tmp_path / "m.onnx", EVERY_KIND), tmp_path / "built"
    shapebench.build(model, backend="onnxruntime", out=out, dim="n=1")
    record = json.loads((check := out / "expected" / "check.json").read_text())
    check.write_text(json.dumps(record | {"checked_on": "another CPU"}))
    feeds = {"items": [np.float32([k]) for k in range(3)], "row": {"a": 1, "b": 2.5}}
    with shapebench.load(out) as loaded:
        got = loaded.run(feeds)
        assert (got["scores"], got["same"]) == ([{7: -2.5, 3: -1.0}], None)
        assert [each.tolist() for each in got["both"]] == [[2], [[-2.5, -1]]]
        assert loaded.run(feeds | {"bias": np.float32([1, 1])})["scores"] == [{7: 3.5, 3: 2.0}]
        for wrong in ({"row": {1: 1.0}}, {"row": {}}, {"items": [np.ones(1)]}, {"items": 3}):
            with pytest.raises(shapebench.Error, match=f"input '{next(iter(wrong))}'"):
                loaded.run(feeds | wrong)


def test_the_example_of_an_artifact_prints_its_maps(tmp_path):
    shapebench.build(classifier(tmp_path / "m.onnx"), backend="onnxruntime", out=tmp_path / "b")
    assert "'apple'" in subprocess.check_output(
        [sys.executable, tmp_path / "b" / "example.py"], text=True
    )


def test_a_golden_set_holds_plain_arrays_and_catches_a_change(tmp_path):
    golden = tmp_path / "golden.npz"
    tiny.run(classifier(tmp_path / "old.onnx"), save_inputs=golden, save_outputs=golden)
    with np.load(golden, allow_pickle=False) as arrays:
        assert arrays["y#keys"].tolist() == ["apple", "fig", "pear"]
        assert arrays["y"].shape == (1, 3)
    renamed = classifier(tmp_path / "new.onnx", labels='"pear", "apple", "kiwi"')
    assert [row.status for row in tiny.run(renamed, inputs=golden).rows] == ["mismatch"]


def test_a_stored_golden_set_still_passes(tmp_path):
    result = tiny.run(save(tmp_path / "m.onnx", EVERY_KIND), inputs=STORED)
    assert [row.status for row in result.rows] == ["ok"]
    wrong = save(tmp_path / "wrong.onnx", EVERY_KIND.replace("Neg(", "Abs("))
    assert [row.status for row in tiny.run(wrong, inputs=STORED).rows] == ["mismatch"]


def test_json_gives_lists_objects_and_null(tmp_path):
    request = {"items": [[1], [2], [3], [4]], "bias": None, "row": {"a": 4}}
    (data := tmp_path / "request.json").write_text(json.dumps(request))
    tiny.run(save(tmp_path / "m.onnx", EVERY_KIND), inputs=data, save_outputs=tmp_path / "y.npz")
    with np.load(tmp_path / "y.npz") as arrays:
        assert arrays["scores"].tolist() == [[-4, 0]]
        assert not arrays["same#present"]


@pytest.mark.parametrize(
    "fault",
    [{"weight": 1.1}, {"labels": '"apple", "pear", "fig"'}, {"labels": '"pear", "apple", "g"'}],
)
def test_the_gate_catches_a_fault_in_a_map(tmp_path, fault):
    new, old = classifier(tmp_path / "new.onnx", **fault), classifier(tmp_path / "old.onnx")
    assert "'y" in outputs_failure(new, old)


def test_the_gate_catches_a_tensor_that_became_a_map(tmp_path):
    head = "g (float[n, 2] x) => "
    old = save(tmp_path / "old.onnx", head + "(float[n, 2] y) { y = Identity(x) }")
    zipped = (
        "(seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (x) }"
    )
    assert "not float32" in outputs_failure(save(tmp_path / "new.onnx", head + zipped), old)


@pytest.mark.parametrize(("factor", "caught"), [(1.00001, False), (1.1, True)])
def test_a_small_tensor_of_a_sequence_is_not_hidden_by_a_large_one(tmp_path, factor, caught):
    new = save(tmp_path / "new.onnx", RAGGED.format(factor))
    assert bool(outputs_failure(new, save(tmp_path / "old.onnx", RAGGED.format(1)))) == caught


def test_a_container_cannot_be_frozen_or_bundled(tmp_path):
    model = save(tmp_path / "m.onnx", EVERY_KIND)
    with pytest.raises(shapebench.Error, match="--freeze takes tensors"):
        shapebench.fix(model, tmp_path / "out.onnx", dim="n=1", freeze="bias=1")
    with pytest.raises(shapebench.Error, match="a bundle takes and gives tensors"):
        shapebench.specialize(model, out=tmp_path / "bundle", dim="n=1..4")
