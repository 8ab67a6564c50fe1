import numpy as np
import pytest

import shapebench
import tiny
from plans import plan
from shapebench import Error

GROWING = [
    ("big = Expand(x, n)", np.int64([10**6, 10**6, 1, 1])),
    ("big = Tile(x, n)", np.int64([1, 1, 10**6, 10**6])),
    ("a = Tile(x, n) b = Tile(a, n) c = Tile(b, n) big = Tile(c, n)", np.int64([1, 1, 20, 20])),
    ("big = ConstantOfShape(n)", np.int64([10**6, 10**6])),
    ("square = Mul(n, n) big = ConstantOfShape(square)", np.int64([1000, 1000])),
    ("power = Pow(n, n) big = ConstantOfShape(power)", np.int64([12])),
    ("big = Range(zero, n, one)", np.float32(1e12)),
    ("big = Range(zero, one, n)", np.float32(1e-12)),
    ("big = Resize(x, , n)", np.float32([1, 1, 1e6, 1e6])),
    ("big = Resize(x, , , n)", np.int64([1, 1, 10**6, 10**6])),
    (
        'big = Resize <keep_aspect_ratio_policy = "not_larger", axes = [2, 3]> (x, , , n)',
        np.int64([10**6, 10**6]),
    ),
    ("big = OneHot(x, n, pair)", np.int64(10**12)),
    ("big = Pad(x, n)", np.int64([0, 0, 0, 0, 0, 0, 10**6, 10**6])),
]
CONSTANTS = {"zero": np.float32(0), "one": np.float32(1), "pair": np.float32([0, 1])}
EXPAND = GROWING[0][0]


def model(folder, nodes, n, fed=True):
    kind = "float" if n.dtype == np.float32 else "int64"
    port = f", {kind}{list(n.shape) or ''} n" * fed
    end = "y = ReduceMax <keepdims = 0> (big)"
    text = f"g (float[1, 1, 1, 1] x{port}) => (float y) {{ {nodes} {end} }}"
    return tiny.save(folder / "m.onnx", text, **CONSTANTS, **({} if fed else {"n": n}))


def typed(array):
    return "n=" + ",".join(map(str, np.ravel(array)))


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(("nodes", "n"), GROWING)
def test_a_size_from_a_constant_or_an_inputs_values_is_bounded(tmp_path, nodes, n, fed):
    options = {"value": typed(n)} if fed else {}
    with pytest.raises(Error, match=r"(?s)output 'big'.* GB.*--limit tensor="):
        plan(model(tmp_path, nodes, n, fed), **options).check_computed_sizes()
    small, options = np.ones_like(n), {"value": "n=1"} if fed else {}
    plan(model(tmp_path, nodes, small, fed), **options).check_computed_sizes()


@pytest.mark.parametrize(
    ("nodes", "n"),
    [
        ("big = RandomNormal <shape = [1000000, 1000000]> ()", np.int64(1)),
        ("row = Transpose(n) big = Add(n, row)", np.ones((10**5, 1), np.float32)),
    ],
)
def test_a_size_from_an_attribute_or_an_outer_product_is_bounded(tmp_path, nodes, n):
    with pytest.raises(Error, match="over the limit of 4 GB"):
        plan(model(tmp_path, nodes, n, fed=False)).check_computed_sizes()


def test_one_sample_among_many_and_a_frozen_input_are_enough(tmp_path):
    path = model(tmp_path, *GROWING[0])
    (samples := tmp_path / "samples").mkdir()
    for number in range(20):
        size = 10**6 if number == 13 else 2
        np.savez(samples / f"{number}.npz", x=np.ones((1,) * 4), n=np.int64([size, size, 1, 1]))
    for options in ({"inputs": samples}, {"freeze": typed(GROWING[0][1])}):
        with pytest.raises(Error, match="would take 3,725 GB with these values of n"):
            plan(path, **options).check_computed_sizes()


def test_a_branch_that_is_not_taken_is_not_bounded(tmp_path):
    text = """g (float[1] x, bool grow) => (float y) {
        y = If(grow) <
            then_branch = a () => (float u) {
                big = Expand(x, n)
                u = ReduceMax <keepdims = 0> (big)
            },
            else_branch = b () => (float v) { v = ReduceMax <keepdims = 0> (x) }>
    }"""
    path = tiny.save(tmp_path / "m.onnx", text, n=np.int64([10**6, 10**6]))
    plan(path, value="grow=0").check_computed_sizes()
    with pytest.raises(Error, match="over the limit"):
        plan(path).check_computed_sizes()


def test_each_command_that_runs_the_model_keeps_a_lowered_limit(tmp_path):
    path = model(tmp_path, EXPAND, np.int64([2000, 2000, 1, 1]), fed=False)
    for command, keywords in [
        (shapebench.run, {"backend": "onnxruntime"}),
        (shapebench.fix, {"out": tmp_path / "fixed.onnx"}),
        (shapebench.build, {"backend": "onnxruntime", "out": tmp_path / "built"}),
        (shapebench.diagnose, {"backend": "onnxruntime"}),
    ]:
        with pytest.raises(Error, match=r"(?s)15.3 MB, over the limit of 10 MB.*tensor=16MB"):
            command(path, limit="tensor=10MB", **keywords)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["encoder", "convnet", "if-select"])
def test_an_ordinary_model_is_spared_the_inference(name, monkeypatch):
    monkeypatch.setattr(
        "shapebench.inputs.computed_sizes.infer", lambda *_: pytest.fail("inferred")
    )
    plan(f"sample:{name}").check_computed_sizes()
