"""OpenVINO stands for the backends that take only tensors."""

import numpy as np
import onnxruntime
import pytest

import shapebench
import tiny
from tabular import classifier, save


def test_the_tensor_behind_a_zipmap_is_compared_and_the_row_says_so(tmp_path):
    rows = tiny.run(classifier(tmp_path / "m.onnx"), "openvino", "onnxruntime").rows
    assert [row.status for row in rows] == ["ok", "ok"]
    told = {row.backend for row in rows if any("ZipMap" in each for each in row.remarks)}
    assert told == {"openvino"}


def test_its_artifact_gives_the_columns_in_the_order_of_the_keys(tmp_path):
    model, feeds = classifier(tmp_path / "m.onnx"), {"x": np.float32([[1, 2]])}
    built = shapebench.build(model, backend="openvino", out=tmp_path / "built")
    assert any("ZipMap" in note for note in built.notes)
    (want,) = onnxruntime.InferenceSession(model).run(None, feeds)[0]
    with shapebench.load(built.path) as loaded:
        got = loaded.run(feeds)["y"]
    assert got[0] == pytest.approx([want["apple"], want["fig"], want["pear"]], abs=1e-5)


def test_other_containers_are_declined_by_name(tmp_path):
    text = "g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"
    (row,) = tiny.run(save(tmp_path / "m.onnx", text), "openvino").rows
    assert row.status == "unsupported"
    assert "'y' is a sequence(float32)" in row.problem
