import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

import tiny
from shapebench.arrays import save_sets
from shapebench.graph.int8.layers import InputStatistics, layers_of, name_nodes
from shapebench.graph.int8.mixing import SWITCHES, mix, with_switches
from shapebench.graph.int8.parameters import read_layers
from shapebench.graph.int8.smoothing import smooth
from shapebench.graph.load import load
from shapebench.graph.plain_products import write_products_plainly
from shapebench.graph.save import save
from shapebench.workers.reference_tools import QuantizeToInt8

RANDOM = np.random.default_rng(0)
CONVS = """g (float[1, 4, 6, 6] x) => (float[1, 8, 4, 4] y, float[1, 4, 6, 6] z) {
    a = Conv <group = 2> (x, w, b)
    r = Relu(a)
    y = Conv(r, v)
    z = Neg(x)
}"""
PRODUCT = "g (float[5, 16] x) => (float[5, 16] y) { y = MatMul(x, w) }"


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def run(model, feeds):
    onnx.checker.check_model(proto := ir.serde.serialize_model(model), full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


@pytest.fixture
def convs(tmp_path):
    weights = {"w": normal(8, 2, 3, 3), "b": normal(8), "v": normal(8, 8, 1, 1)}
    name_nodes(model := load(tiny.save(path := tmp_path / "m.onnx", CONVS, **weights)))
    save(model, path)
    sets = [{"x": normal(1, 4, 6, 6) + 5} for _ in range(8)]
    calibration = save_sets(tmp_path / "sets", sets)
    QuantizeToInt8(path, tmp_path / "q.onnx", False, calibration, True, ("a", "r", "y")).serve(None)
    layers = layers_of(load(path))
    seen = {"a": np.concatenate([each["x"] for each in sets]), "y": np.zeros((1, 8, 4, 4))}

    def forms(scale=1):
        statistics = {name: InputStatistics.of(layers[name], seen[name] * scale) for name in layers}
        return read_layers(layers, load(tmp_path / "q.onnx"), statistics, {})

    return path, forms, sets


@pytest.mark.parametrize("chosen", [["a"], ["y"], ["a", "y"]])
def test_a_mix_rounds_only_its_own_layers_and_is_what_the_switches_give(convs, chosen):
    path, forms, (feeds, *_) = convs
    mix(mixed := load(path), {name: forms()[name] for name in chosen})
    with_switches(switched := load(path), forms())
    exact, got = run(load(path), feeds), run(mixed, feeds)
    assert [each.name for each in mixed.graph.outputs] == ["y", "z"]
    assert 0 < abs(got[0] - exact[0]).max() < 0.05 * abs(exact[0]).max()
    assert np.array_equal(got[1], exact[1])
    simulated = run(switched, feeds | {SWITCHES: np.isin(["a", "y"], chosen)})
    assert np.array_equal(simulated[0], got[0])


def test_bias_correction_removes_the_shift_of_rounded_weights(convs):
    path, forms, sets = convs

    def shift(chosen):
        mix(mixed := load(path), {"a": chosen["a"]})
        errors = [run(mixed, feeds)[0] - run(load(path), feeds)[0] for feeds in sets]
        return np.linalg.norm(np.mean(errors, axis=(0, 1, 3, 4)))

    assert shift(forms()) < shift(forms(scale=0)) / 3


@pytest.mark.parametrize("outlier", [1, 100])
def test_smoothing_changes_nothing_in_fp32_and_is_only_for_outliers(tmp_path, outlier):
    name_nodes(model := load(tiny.save(tmp_path / "m.onnx", PRODUCT, w=normal(16, 16))))
    values = normal(500, 16) * np.float32([outlier, *[1] * 15])
    before = run(model, {"x": values[:5]})
    factors = smooth(model, {"y": InputStatistics.of(layers_of(model)["y"], values)}, 127)
    assert bool(factors) == (outlier > 1)
    assert np.allclose(run(model, {"x": values[:5]}), before, atol=1e-3)


def test_an_output_of_a_branch_survives_the_rewriting_of_products(tmp_path):
    text = """g (float[5, 16] x, bool c) => (float[5, 16] y) {
        a = MatMul(x, w)
        y = If(c) <then_branch = t () => (float[5, 16] p) { p = Neg(a) },
                   else_branch = e () => (float[5, 16] q) { q = Abs(a) }>
    }"""
    write_products_plainly(model := load(tiny.save(tmp_path / "m.onnx", text, w=normal(16, 16))))
    assert run(model, {"x": normal(5, 16), "c": np.array(False)})[0].min() >= 0
