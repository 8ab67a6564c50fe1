import numpy as np
import onnx

import tiny
from tiny import run


def failing(result):
    return [change.aspect for change in result.changes if change.fails]


def reexported(layer, factor):
    weights = onnx.numpy_helper.to_array(onnx.load(layer).graph.initializer[0])
    return tiny.save(layer.with_name("new.onnx"), w=weights * np.float32(factor))


def test_a_model_passes_against_itself(layer):
    # A twin would have to take three times as long to fail, which no noise makes certain.
    result = run(layer, dim="seq=4", baseline=layer, original=True, launches=3, threshold=200)
    assert all(each.low < each.ratio < each.high for each in result.comparisons)
    assert [model.role for model in result.models] == ["subject", "baseline"]
    assert [(c.row.split("/")[0], c.baseline.split("/")[0]) for c in result.comparisons] == [
        ("layer", "layer-old")
    ] * 2
    assert {change.aspect for change in result.changes} >= {"outputs", "memory", "size"}
    assert not result.failures


def test_a_bad_export_agrees_with_itself_and_only_the_old_model_exposes_it(layer):
    result = run(reexported(layer, 1.01), dim="seq=4", baseline=layer)
    assert {row.status for row in result.rows} == {"ok"}
    assert failing(result) == ["outputs"]


def test_a_larger_model_fails_on_size_and_memory(tmp_path):
    text = "g (float[1, 512] x) => (float[1, 1] y) { h = MatMul(x, w)\n y = ReduceMax(h) }"
    old, new = (
        tiny.save(tmp_path / f"{n}.onnx", text, w=np.ones((512, n), np.float32)) for n in (8, 8192)
    )
    assert failing(run(new, baseline=old)) == ["memory", "size"]


def test_a_golden_set_catches_a_later_change(layer, tmp_path):
    files = [tmp_path / "in.npz", tmp_path / "out.npz"]
    run(layer, dim="seq=4", save_inputs=files[0], save_outputs=files[1])
    assert np.load(files[1])["y"].shape == (1, 4, 8)
    same, changed = (run(reexported(layer, factor), inputs=files) for factor in (1, 1.01))
    assert (same.workloads[0].data, same.workloads[0].checked_sets) == ("golden", 3)
    assert (same.rows[0].status, changed.rows[0].status) == ("ok", "mismatch")


def test_a_slower_model_fails_beside_a_missing_backend_and_with_rows_in_groups(
    layer, plugins, monkeypatch
):
    monkeypatch.setattr("shapebench.hosts.machine.free_memory", lambda: 1)
    model = onnx.load(layer)
    onnx.helper.set_model_props(model, {"slowed": "planted_slowdown=2000;"})
    onnx.save(model, slower := layer.with_name("slower.onnx"))
    # Its one row comes before the others, so that twins are not neighbours by count.
    missing = "faulty:fault=raise,stage=probe"
    result = run(slower, missing, "slowed", dim="seq=4", baseline=layer, launches=4, quick=False)

    absent, *timed = result.rows
    assert absent.status == "unavailable"
    groups = [{launch.group for launch in row.launches} for row in timed]
    assert groups == [{0}, {0}, {1}, {1}]
    regressions = [f for f in result.findings if f.kind == "regression"]
    assert [(f.subject, f.data["aspect"]) for f in regressions] == [
        (f"slower/slowed/{build}/fp32/batch=1 seq=4", "latency") for build in ("static", "dynamic")
    ]
