"""--op-library, with the real library of onnxruntime-extensions."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shapebench
import tiny
from graphs import noise, parse, saved

TEXT = """g (float[n, 8] x) => (float[?, ?] y) {
    negative, positive = ai.onnx.contrib.NegPos(x)
    twice = Add(positive, positive)  y = Add(twice, negative) }"""


@pytest.fixture
def library(tmp_path):
    if not (package := importlib.util.find_spec("onnxruntime_extensions")):
        pytest.skip("needs onnxruntime-extensions")
    (found,) = Path(package.origin).parent.glob("_extensions_pydll*.so")
    return Path(shutil.copy(found, tmp_path / "my ops+1,2.so"))


@pytest.fixture
def model(tmp_path):
    proto = parse(TEXT)
    proto.opset_import.add(domain="ai.onnx.contrib", version=1)
    return saved(proto, tmp_path)


def test_every_row_has_the_operators_and_keeps_its_id(model, library):
    result = tiny.run(model, dim="n=4", op_library=library, original=True, quick=False)
    assert [(row.id.split("/")[1:3], row.status) for row in result.rows] == [
        (["onnxruntime", build], "ok") for build in ("original", "static", "dynamic")
    ]


def test_a_run_of_the_operator_gives_the_sizes_behind_it(model, library, tmp_path):
    fixed = shapebench.fix(model, tmp_path / "f.onnx", dim="n=4", op_library=library)
    assert (fixed.status, fixed.outputs[0].shape) == ("static", (4, 8))
    assert fixed.verification


def test_an_artifact_takes_its_library_along(model, library, tmp_path):
    shapebench.build(
        model, backend="onnxruntime", out=tmp_path / "a", dim="n=4", op_library=library
    )
    library.unlink()
    moved, x = shutil.move(tmp_path / "a", tmp_path / "b"), noise(4, 8)
    np.testing.assert_allclose(shapebench.load(moved).run({"x": x})["y"], np.maximum(x, 2 * x))
    subprocess.run([sys.executable, moved / "example.py"], check=True)


def test_without_it_the_error_names_the_flag(model, tmp_path):
    with pytest.raises(shapebench.Error, match="--op-library loads"):
        tiny.run(model, dim="n=4")
    with pytest.raises(shapebench.Error, match="there is no file"):
        tiny.run(model, dim="n=4", op_library=tmp_path / "none.so")
    with pytest.raises(shapebench.Error, match=r"(?s)model\.onnx.*takes a shared library"):
        tiny.run(model, dim="n=4", op_library=model)
    with pytest.raises(shapebench.Error, match="takes a shared library"):
        shapebench.fix(model, tmp_path / "f.onnx", dim="n=4", op_library=model)
