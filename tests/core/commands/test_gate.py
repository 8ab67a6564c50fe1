import sys

import numpy as np
import onnx
import pytest

import shapebench
import tiny
from shapebench.check.checker import CheckResult
from shapebench.experiment.baseline import AgainstOld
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


@pytest.mark.parametrize(
    ("fail_on", "outcome", "fails"),
    [
        (None, "could_not_tell", []),
        ("outputs", "could_not_tell", ["outputs"]),
        ("size", "passed", []),
    ],
)
def test_outputs_without_evidence_fail_only_if_typed(layer, monkeypatch, fail_on, outcome, fails):
    found = AgainstOld({"layer/w": CheckResult("unverified", 0, "'y' never moves; give --inputs")})
    monkeypatch.setattr(sys.modules["shapebench.commands.run"], "compare_outputs", lambda *_: found)
    result = run(layer, dim="seq=4", baseline=layer, fail_on=fail_on)
    assert (result.outcome, failing(result), len(result.failures)) == (outcome, fails, len(fails))
    doubts = [each.text for each in result.findings if each.data.get("aspect") == "outputs"]
    assert [text.endswith("give --inputs.") for text in doubts] == [True] * (fail_on != "size")


def test_a_limit_alone_has_three_outcomes(layer, plugins):
    def told(backend, limit):
        result = run(layer, backend, dim="seq=4", max_latency=limit)
        return result.outcome, bool(result.failures), bool(result.recommendations[0].use)

    assert told("faulty", "100s") == ("passed", False, True)
    assert told("faulty", "0.001us") == ("failed", True, False)
    assert told("faulty:can_run=false", "100s") == ("could_not_tell", True, False)


def test_a_suite_types_only_what_its_file_says(layer):
    common = 'model = "layer.onnx"\nbaseline = "layer.onnx"\n'
    (file := layer.with_name("suite.toml")).write_text(
        '[defaults]\ndim = "seq=4"\nbackend = "onnxruntime"\nlaunches = 1\nquick = true\n'
        "original = false\nwarm_up = 0.0\n"
        f'[[models]]\n{common}label = "default"\nthreshold = 0.5\n'
        f'[[models]]\n{common}label = "typed"\nfail_on = "latency"\n'
    )
    result = shapebench.suite(file)
    assert result.outcome == "could_not_tell"
    told = [(job.outcome, len(job.failures)) for job in result.jobs]
    assert told == [("could_not_tell", 0), ("could_not_tell", 1)]
    assert any("threshold=0.5 is read as 0.5%" in each for each in result.jobs[0].warnings)
