import pytest

import shapebench
import tiny
from shapebench import Error
from shapebench.config.threads import ThreadSweep
from shapebench.experiment import build
from shapebench.results.document import Result
from tiny import run


def found(result, kind):
    return [each for each in result.findings if each.kind == kind]


@pytest.mark.parametrize(
    ("threads", "concurrency", "want"),
    [
        (None, 1, {"": (4, 1)}),
        ("2", "2", {"": (2, 2)}),
        ("2, 1,2", 1, {" threads=1": (1, 1), " threads=2": (2, 1)}),
        (None, [1, 8], {" concurrency=1": (4, 1), " concurrency=8": (8, 8)}),
        (
            [1, 2],
            "1,2",
            {
                " threads=1 concurrency=1": (1, 1),
                " threads=2 concurrency=1": (2, 1),
                " threads=2 concurrency=2": (2, 2),
            },
        ),
    ],
)
def test_only_what_is_swept_is_named(threads, concurrency, want):
    made = ThreadSweep.parse(threads, concurrency).combinations(default_threads=4)
    assert {name: (each.threads, each.concurrency) for name, each in made.items()} == want


@pytest.mark.parametrize(
    ("threads", "concurrency", "said"),
    [
        ("1,x", 1, "--threads cannot be"),
        (1.5, 1, "--threads cannot be"),
        ("", 1, "--threads cannot be"),
        ("0,1", 1, "too small"),
        ("1,2", "1,4", "4 requests at once"),
        ("1,4", 2, "2 requests at once"),
    ],
)
def test_bad_counts_are_refused(threads, concurrency, said):
    with pytest.raises(Error, match=said):
        ThreadSweep.parse(threads, concurrency)


@pytest.mark.parametrize("name", ["build", "specialize", "diagnose"])
def test_other_commands_refuse_a_list(layer, tmp_path, name):
    with pytest.raises(Error, match="shapebench run --threads 1,2"):
        getattr(shapebench, name)(layer, backend="onnxruntime", out=tmp_path / "o", threads="1,2")


def test_each_combination_is_a_workload_on_the_same_graphs(layer, monkeypatch):
    written, write = [], build.write_fixed
    monkeypatch.setattr(build, "write_fixed", lambda *a, **k: written.append(a) or write(*a, **k))
    result = run(layer, dim="seq=4,8", threads="1,2", dynamic=False)
    assert [(w.id, w.threads, w.concurrency) for w in result.workloads] == [
        (f"batch=1 seq={seq} threads={n}", n, None) for seq in (4, 8) for n in (1, 2)
    ]
    assert [(row.threads, row.status) for row in result.rows] == [(1, "ok"), (2, "ok")] * 2
    assert len(written) == 2
    notes = [each.data for each in found(result, "best_threads")]
    assert [each["workload"] for each in notes] == ["batch=1 seq=4", "batch=1 seq=8"]
    assert all({each["best"], *each["tied"]} == {"threads=1", "threads=2"} for each in notes)
    assert not found(result, "other_threads")


def test_a_mix_sweeps_concurrency_with_a_lossy_model(layer):
    result = run(layer, dim="seq=4..8", requests=8, threads=2, concurrency=[1, 2], precision="fp16")
    assert [(w.threads, w.concurrency) for w in result.workloads] == [(None, 1), (None, 2)]
    assert len({row.metric for row in result.rows}) == 2
    assert [bool(row.quality) for row in result.rows] == [False, True] * 2
    assert "/s at concurrency=2" in found(result, "best_threads")[0].text


def test_a_gate_has_twins_at_each_count(layer, tmp_path):
    old, golden = tiny.save(tmp_path / "old.onnx"), tmp_path / "golden.npz"
    result = run(layer, dim="seq=4", threads=[1, 2], baseline=old, save_inputs=golden)
    pairs = [(each.row.split()[-1], each.baseline.split()[-1]) for each in result.comparisons]
    assert pairs == [("threads=1", "threads=1"), ("threads=2", "threads=2")]
    assert golden.exists()


def test_compare_matches_rows_by_their_count(layer):
    old, new = (run(layer, dim="seq=4", threads=threads) for threads in ("1,2", "1,3"))
    changes = shapebench.compare(old, new)
    assert [each.row.split()[-1] for each in changes.comparisons] == ["threads=1"]
    assert not found(changes, "setting_changed")


def test_each_count_is_tuned_by_itself(layer):
    result = run(layer, dim="seq=4", threads="1,2", tune="latency", tune_time=0)
    assert all("Tuned onnxruntime" in each.details[-1] for each in result.recommendations)
    assert {(row.workload[-1], row.threads) for row in result.rows} == {("1", 1), ("2", 2)}


def test_a_row_on_other_threads_is_flagged(layer):
    pytest.importorskip("tvm")
    result = run(layer, "onnxruntime", "tvm", dim="seq=4096", threads=3, concurrency=2)
    (warning,) = found(result, "other_threads")
    assert warning.text.startswith("tvm+shapebench static ran on 2 threads, not 3.")
    assert "multiple of --concurrency 2" in warning.remedy


def test_the_command_line_and_a_suite_take_lists(layer):
    flags = ["--quick", "--launches", 1, "-b", "onnxruntime", "--no-original", "--json", "-"]
    done = tiny.cli("run", layer, "--dim", "seq=4", "--threads", "1,2", *flags)
    (file := layer.with_name("bench.toml")).write_text(
        '[[models]]\nmodel = "layer.onnx"\ndim = "seq=4"\nthreads = [1, 2]\nquick = true\n'
        'launches = 1\nbackend = "onnxruntime"\noriginal = false\n'
    )
    for result in (Result.model_validate_json(done.stdout), shapebench.suite(file)):
        assert [(row.workload, row.threads) for row in result.rows] == [
            (f"batch=1 seq=4 threads={n}", n) for n in (1, 2)
        ]
