import numpy as np
import onnx
import onnxruntime
import pytest

from graphs import noise, parse, run, saved
from shapebench.graph import save as saving
from shapebench.graph import wire
from shapebench.graph.load import load
from shapebench.helpers import field_header

TEXT = """g (float[2, 64] x, bool flag) => (float[2, 64] y) {
    h = MatMul(x, first)
    y = If(flag) <then_branch = a () => (float[2, 64] p) { p = MatMul(h, inner) },
                  else_branch = b () => (float[2, 64] q) { q = Add(h, small) }> }"""
FEEDS = {"x": noise(2, 64), "flag": np.array(True)}


@pytest.fixture
def model():
    model = parse(TEXT, first=noise(64, 64), small=noise(64))
    inner = onnx.numpy_helper.from_array(noise(64, 64, seed=1), "inner")
    model.graph.node[1].attribute[0].g.initializer.append(inner)
    return model


@pytest.mark.parametrize(
    ("limit", "files"), [(saving.ONE_FILE_LIMIT, ["m.onnx"]), (20_000, ["m.onnx", "m.onnx.data"])]
)
def test_a_saved_model_needs_its_source_no_more(model, tmp_path, monkeypatch, limit, files):
    monkeypatch.setattr(saving, "ONE_FILE_LIMIT", limit)
    source = saved(model, tmp_path)
    saving.save(load(source), tmp_path / "m.onnx")
    source.unlink()
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    onnx.checker.check_model(tmp_path / "m.onnx")
    [y] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, FEEDS)
    np.testing.assert_allclose(y, run(model, FEEDS)["y"], 1e-4, 1e-4)


def test_equal_models_give_equal_bytes_wherever_their_weights_lay(model, tmp_path):
    saving.save(load(saved(model, tmp_path)), tmp_path / "a.onnx")
    onnx.save(model, tmp_path / "apart.onnx", save_as_external_data=True, location="apart.bin")
    saving.save(load(tmp_path / "apart.onnx"), tmp_path / "b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_a_header_holds_sizes_beyond_32_bits():
    assert field_header(wire.RAW_DATA, 2**32) == b"\x4a\x80\x80\x80\x80\x10"
