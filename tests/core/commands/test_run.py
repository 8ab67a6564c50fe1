"""Through real workers and the real ONNX Runtime. No test here depends on how fast they are."""

import json
import os
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import tiny
from shapebench import Error
from shapebench.files import MB, cache_root
from shapebench.workers import memory
from tiny import run, statuses

pytestmark = pytest.mark.usefixtures("plugins")

DETECTOR = """g (float[1, 200, 4] corners, float[1, 1, 200] scores) => (float[found, 5] y)
<int64[1] most = {80}, float[1] overlap = {1.0}, float pixels = {400.0}, int64 last = {2},
 int64[2] by_four = {200, 4}, int64[2] by_one = {200, 1}, float small = {0.01}> {
    kept = NonMaxSuppression(corners, scores, most, overlap, least)
    index = Gather <axis = 1> (kept, last)
    large = Mul(corners, pixels)
    boxes = Reshape(large, by_four)
    faint = Mul(scores, small)
    column = Reshape(faint, by_one)
    table = Concat <axis = 1> (boxes, column)
    y = Gather(table, index)
}"""


def test_the_main_job(layer):
    result = run(layer, dim="seq=512", original=True, quick=False, launches=2)
    assert [row.id for row in result.rows] == [
        f"layer/onnxruntime/{build}/fp32/batch=1 seq=512"
        for build in ("original", "static", "dynamic")
    ]
    assert {row.status for row in result.rows} == {"ok"}
    assert [len(launch.blocks) for launch in result.rows[1].launches] == [10, 10]
    assert result.workloads[0].second_shape == "batch=1 seq=500"
    assert [bool(row.second_shape) for row in result.rows] == [False, False, True]
    assert {"baseline", "genericity"} <= {each.purpose for each in result.comparisons}
    assert result.recommendations[0].baseline == result.rows[0].id
    assert not result.failures
    schema = Path(__file__).parents[3] / "results" / "schema.json"
    jsonschema.validate(json.loads(result.to_json()), json.loads(schema.read_text()))


def test_planted_faults_all_fail(layer):
    faults = [f"faulty:fault={name}" for name in ("scale", "swap", "nan", "stale", "mask")]
    result = run(layer, "faulty", *faults, dim="seq=16")
    assert [row.status for row in result.rows] == ["ok"] + ["mismatch"] * 5
    assert all(row.latency_ms for row in result.rows)
    assert result.recommendations[0].use == [result.rows[0].id]
    failures = [each for each in result.findings if each.level == "failure"]
    assert [(f.kind, f.subject) for f in failures] == [("mismatch", r.id) for r in result.rows[1:]]
    assert [each.text for each in failures] == result.failures


def test_a_detector_is_judged_by_its_detections(tmp_path):
    model = tiny.save(tmp_path / "m.onnx", DETECTOR, least=np.float32([0]))
    result = run(model, "faulty", "faulty:fault=reverse", "faulty:fault=zero_scores")
    assert [row.status for row in result.rows] == ["ok", "unverified", "mismatch"]
    assert "NonMaxSuppression" in result.workloads[0].graphs[0].blockers[0]

    blind = tiny.save(tmp_path / "blind.onnx", DETECTOR, least=np.float32([99]))
    found, declined = run(blind, "faulty", "faulty:without=VALUE_DEPENDENT_SIZES").rows
    assert (found.status, "detects nothing" in found.problem) == ("unverified", True)
    assert (declined.status, "NonMaxSuppression" in declined.problem) == ("unsupported", True)


def test_a_backend_that_breaks_costs_only_its_own_row(layer):
    expected = {
        "fault=raise,stage=build": ("failed", "build", "planted"),
        "fault=segfault,stage=load": ("failed", "load", "SIGSEGV"),
        "fault=killed": ("failed", "warm-up", "SIGKILL"),
        "fault=hang": ("failed", "warm-up", "no answer in 8 s"),
        "fault=decline,stage=build": ("unsupported", "build", "Frobnicate"),
        "fault=segfault,stage=probe": ("unavailable", None, "SIGSEGV"),
        "fault=coarse": ("failed", "load", "computes in bf16, not fp32"),
        "can_run=false": ("built", None, "no such device"),
    }
    backends = [f"faulty:{options}" for options in expected]
    *broken, sound = (result := run(layer, *backends, "onnxruntime", dim="seq=4", timeout=8)).rows
    for row, (status, stage, words) in zip(broken, expected.values(), strict=True):
        assert (row.status, row.stage, words in row.problem) == (status, stage, True), row.problem
    assert sound.status == "ok"
    assert len(result.failures) == 7  # Each was asked for by name.


def test_the_graph_is_suited_to_the_backend():
    backends = ("faulty:without=LOOPS", "faulty:without=LOOPS+DYNAMIC_SHAPES")
    assert statuses(run("sample:loop", *backends, quick=False)) == {
        "faulty:without=LOOPS static": "ok",
        "faulty:without=LOOPS dynamic": "unsupported",
        "faulty:without=LOOPS+DYNAMIC_SHAPES static": "ok",
    }


def test_an_opset_is_converted(tmp_path):
    model = tiny.save(tmp_path / "m.onnx", "g (float[9] x) => (float[9] y) { y = Relu(x) }")
    assert run(model, "faulty:last_opset=15").rows[0].status == "ok"


def test_memory_is_what_the_backend_touches(layer):
    plain, heavy = run(layer, "faulty", "faulty:touch_mb=200", dim="seq=4").rows
    assert heavy.memory_mb.peak - plain.memory_mb.peak == pytest.approx(200, rel=0.05)


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs control of the page cache")
def test_memory_does_not_depend_on_how_the_system_has_cached_the_weights(tmp_path):
    text = "g (int64[1, 32] ids) => (float[1, 32, 256] y) { y = Gather(table, ids) }"
    table = np.random.default_rng(0).random((40_000, 256), np.float32)
    model = tiny.save(tmp_path / "m.onnx", text, table=table)
    (just_written,) = run(model).rows
    for path in (cache_root() / "artifacts" / just_written.cache_key / "files").iterdir():
        with path.open("rb") as file:  # As after a reboot.
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    (read_back,) = run(model).rows
    assert read_back.memory_mb.peak == pytest.approx(just_written.memory_mb.peak, abs=2)


@pytest.mark.skipif(not memory.PROC.exists(), reason="needs /proc")
def test_weights_that_clones_share_count_once(tmp_path):
    (tmp_path / "a").write_bytes(bytes(MB))
    os.link(tmp_path / "a", tmp_path / "b")
    maps = [np.memmap(tmp_path / name, mode="r") for name in "ab"]
    assert not any(each.any() for each in maps)
    assert (memory.mapped_from(tmp_path), memory.counted_again(tmp_path)) == (MB, MB)


def test_the_dynamic_build_knows_nothing_of_the_timed_shape(layer):
    first, second = (run(layer, "faulty", dim=f"seq={n}", quick=False) for n in (16, 300))
    assert first.workloads[0].graphs[1].sha256 == second.workloads[0].graphs[1].sha256
    assert first.rows[1].cache_key == second.rows[1].cache_key
    assert first.rows[0].cache_key != second.rows[0].cache_key
    assert second.rows[1].cached
    assert "'mask': ((1, 1), (32, 1024))" in second.rows[1].facts["ranges"]


def test_a_backend_that_specializes_itself_is_caught_at_the_second_shape(layer):
    backends = ("faulty:fault=one_shape", "faulty:fault=slow_elsewhere")
    result = run(layer, *backends, dim="seq=16", quick=False)
    _, rigid, _, slow = result.rows
    assert (rigid.status, rigid.stage) == ("failed", "second shape")
    assert slow.second_shape.suspect
    assert slow.id not in result.recommendations[0].use


def test_a_model_that_runs_at_one_shape_only_is_said_to(tmp_path):
    text = "g (float[n] x) => (float[7] y) <int64[1] s = {7}> { y = Reshape(x, s) }"
    result = run(tiny.save(tmp_path / "m.onnx", text), dim="n=7", quick=False)
    assert any("runs at no shape near n=7" in note for note in result.notes)


def test_a_mix_shows_memory_that_grows_with_the_number_of_shapes(layer):
    backends = ("faulty", "faulty:fault=hoard", "faulty:without=DYNAMIC_SHAPES")
    result = run(layer, *backends, dim="seq=1..20", requests=40)
    steady, hoarder, static_only = result.rows
    assert (steady.memory_grows, hoarder.memory_grows) == (False, True)
    assert hoarder.memory_mb.peak - hoarder.memory_mb.first == pytest.approx(19 * 4, abs=8)
    assert (steady.build, steady.status, static_only.status) == ("dynamic", "ok", "unsupported")
    assert sum(block.count for block in steady.launches[0].blocks) == 40
    mix = result.workloads[0].mix
    assert (mix.requests, mix.shapes, mix.first_sights) == (40, 20, 19 / 40)


def test_first_sights_are_timed_apart_from_the_replay(layer):
    result = run(layer, "faulty:first_sight_ms=100", dim="seq=1..40", requests=10)
    (row,) = result.rows
    # Only what a sleep guarantees: it is all in the first pass.
    assert row.sights.first_ms >= 100 > row.latency_ms.median
    assert row.sights.later_ms == row.latency_ms.mean
    assert sum(block.count for block in row.sights.first_pass) == 10
    (unreplayed,) = (each for each in result.findings if each.kind == "unreplayed_shapes")
    assert unreplayed.data["share"] == pytest.approx(0.75)


def test_a_log_is_replayed_as_a_stated_sample(layer, tmp_path):
    (tmp_path / "day.csv").write_text("seq,count\n4,9000\n8,999\n64,1\n")
    (workload,) = run(layer, workload=tmp_path / "day.csv", requests=20).workloads
    assert (workload.id, workload.mix.source_requests, workload.mix.shapes) == ("day", 10_000, 2)
    assert workload.mix.largest == "batch=1 seq=64"


@pytest.mark.parametrize(("lengths", "builds"), [((3, 5), 1), ((3, 3), 2)])
def test_samples_of_one_shape_get_a_static_row_too(layer, tmp_path, lengths, builds):
    (folder := tmp_path / "samples").mkdir()
    for number, length in enumerate(lengths):
        np.savez(folder / f"{number}.npz", x=np.full((1, length, 8), number + 1.0))
    result = run(layer, inputs=folder, quick=False, requests=10)
    assert [row.build for row in result.rows] == ["static", "dynamic"][-builds:]


def test_a_sweep_has_one_dynamic_build_and_counts_items(layer):
    result = run(layer, dim="batch=1,8 seq=4")
    assert [row.build for row in result.rows] == ["static", "dynamic"] * 2
    assert result.rows[1].cache_key == result.rows[3].cache_key
    assert result.rows[2].items_per_s == pytest.approx(8 * result.rows[2].requests_per_s)


def test_requests_run_at_once(layer):
    (row,) = run(layer, "faulty:delay_ms=20", dim="seq=4", threads=2, concurrency=2).rows
    blocks = row.launches[0].blocks
    assert row.status == "ok"
    assert sum(block.total_ns for block in blocks) > sum(block.wall_ns for block in blocks)


def test_rows_that_do_not_fit_together_run_in_groups_around_the_baseline(layer, monkeypatch):
    monkeypatch.setattr("shapebench.hosts.machine.free_memory", lambda: 1)
    result = run(layer, "onnxruntime", "faulty", dim="seq=4", original=True)
    assert [[each.group for each in row.launches] for row in result.rows] == [[0, 1], [0], [1]]
    assert sum(each.purpose == "baseline" for each in result.comparisons) == 2


def test_what_a_session_finds_out_in_running_is_reported(layer):
    assert run(layer, "faulty:fault=second_thoughts", dim="seq=4").rows[0].facts["path"] == "slow"


def test_the_untouched_model_has_one_row_however_it_is_spelt(layer):
    result = run(layer, "onnxruntime:aot=False", "onnxruntime:aot=no", dim="seq=4", original=True)
    assert (statuses(result), result.failures) == ({"onnxruntime original": "ok"}, [])


def test_a_lossy_row_is_marked_and_judged_by_the_coarse_rule(layer):
    (row,) = run(layer, "faulty:fault=scale,precision=bf16", dim="seq=4").rows
    assert (row.status, row.lossy, row.precision, row.rule) == ("ok", True, "bf16", "16-bit")


def test_tuning_adds_the_best_candidate_whose_outputs_are_right(layer):
    result = run(layer, "slow", dim="seq=4", tune="latency")
    assert statuses(result) == {"slow static": "ok", "slow:delay_ms=8 static": "ok"}
    assert len(result.rows[1].launches) == 1  # Measured afresh: the trials' launches are gone.
    assert "-b slow:delay_ms=8" in result.recommendations[0].details[-1]


def test_tuning_for_memory_takes_no_row_that_is_merely_faster(layer):
    result = run(layer, "slow", dim="seq=4", tune="memory")
    assert list(statuses(result)) == ["slow static"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"backend": "onxruntime"}, "Did you mean 'onnxruntime'"),
        ({"backend": "onnxruntime:aren=false"}, "Its options are: .*arena"),
        ({"backend": "onnxruntime:arena=2"}, "true or false"),
        ({"backend": "onnxruntime:python=/nowhere"}, "no Python at /nowhere"),
        ({"launches": 0}, "--launches 0 is too small"),
        ({"launches": 3, "time": "1m"}, "--time and --launches"),
        ({"quick": True, "time": "1m"}, "--time and --quick"),
        ({"threads": 1, "concurrency": 2}, "give --threads 2"),
    ],
)
def test_bad_usage_is_refused(layer, keywords, message):
    with pytest.raises(Error, match=message):
        tiny.shapebench.run(layer, dim="seq=4", **keywords)
