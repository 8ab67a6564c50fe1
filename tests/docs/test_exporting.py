import runpy

import numpy as np
import pytest

import shapebench
from pages import files_in

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("recipe", ["from_torch_export.py", "from_torchscript.py"])
def test_a_recipe_gives_an_open_model_that_is_held_to_pytorchs_outputs(
    recipe, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / recipe).write_text(files_in("exporting.md")[recipe])
    runpy.run_path(recipe)

    def status(**options):
        quick = {"backend": "onnxruntime", "original": False, "quick": True, "launches": 1}
        (row,) = shapebench.run("model.onnx", threads=1, **quick, **options).rows
        return row.status

    assert status(inputs="golden.npz") == "ok"
    assert status(dim="batch=7") == "ok"
    golden = dict(np.load("golden.npz"))
    np.savez("wrong.npz", x=golden["x"], y=golden["y"] + 1)
    assert status(inputs="wrong.npz") == "mismatch"
