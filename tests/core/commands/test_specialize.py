"""The fallback is given a delay, so that no outcome depends on the machine's speed."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import shapebench
import tiny
from shapebench import Error
from shapebench.arrays import load_sets
from shapebench.results.formats.html.page import html
from shapebench.search.bundles import fallback

SLOW = "faulty:delay_ms=10"
POOLED = "g (float[1, seq, 8] x) => (float[1, 1, 8] y) <int64[1] a = {1}> { y = ReduceMean(x, a) }"
STRIDED = """g (float[1, 1, seq] x) => (float[1, 1, half] y) {
    y = MaxPool <kernel_shape = [2], strides = [2]> (x)
}"""


@pytest.fixture
def specialize(tmp_path, plugins, monkeypatch):
    monkeypatch.setattr(fallback, "SHORTEST_REPLAY_MS", 1)

    def call(model, **keywords):
        defaults = {"backend": "onnxruntime", "fallback": SLOW, "requests": 20, "launches": 5}
        return shapebench.specialize(model, out=tmp_path / "b", threads=1, **defaults | keywords)

    return call


def feeds(seq, batch=1):
    x = np.random.default_rng(seq).normal(size=(batch, seq, 8)).astype(np.float32)
    return {"x": x, "mask": np.ones((batch, seq), np.int64)}


def assert_right(bundle, layer, requests):
    session = onnxruntime.InferenceSession(layer)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(bundle.run, requests))
    for request, answer in zip(requests, answers, strict=True):
        np.testing.assert_allclose(answer["y"], session.run(None, request)[0], atol=1e-5)


def test_hot_shapes_get_clones_in_a_bundle_that_can_be_moved(specialize, layer, tmp_path):
    (log := tmp_path / "day.csv").write_text("seq,count\n4,60\n8,30\n9,10\n")
    result = specialize(layer, workload=log, max_clones=2)
    found = result.specialization
    assert [(c.shape, c.refusal) for c in found.clones[:2]] == [
        ("batch=1 seq=4", None),
        ("batch=1 seq=8", None),
    ]
    assert found.clones[2].refusal
    assert [step.requests for step in found.coverage] == pytest.approx([0.6, 0.9, 1])
    assert [(row.build, row.status) for row in result.rows] == [("dynamic", "ok"), ("bundle", "ok")]
    assert result.comparisons[0].verdict == "faster"
    assert "Coverage" in html([result])

    for clone, length in (("clone-1", 4), ("clone-2", 8)):
        assert load_sets(tmp_path / "b" / clone / "expected" / "outputs")[0]["y"].shape[1] == length
    assert (tmp_path / "b" / "fallback" / "expected").is_dir()

    moved = shutil.copytree(tmp_path / "b", tmp_path / "elsewhere é")
    shutil.rmtree(tmp_path / "b")
    with shapebench.load(moved) as bundle:
        assert_right(bundle, layer, [feeds(n) for n in (4, 8, 3, 5, 4, 4)] + [feeds(4, batch=2)])
        with pytest.raises(Error, match="is float64"):
            bundle.run(feeds(4) | {"x": np.zeros((1, 4, 8))})
        bundle.write_workload(tmp_path / "next.csv")
    assert (tmp_path / "next.csv").read_text().splitlines()[:2] == ["x,mask,count", "1x4x8,1x4,3"]
    assert tiny.run(layer, workload=tmp_path / "next.csv", requests=7).workloads[0].mix.shapes == 5

    program = f"import shapebench, sys; shapebench.load({str(moved)!r}); print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"onnx", "onnx_ir", "shapebench_cli", "pydantic", "typer"} & set(names)

    manifest = json.loads((moved / "bundle.json").read_text())
    manifest["clones"].reverse()
    (moved / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(Error, match="does not match its clones"):
        shapebench.load(moved)


def test_padding_serves_every_length_up_to_an_edge(specialize, layer, tmp_path):
    result = specialize(layer, dim="seq=2..12", pad="seq=6,12", pad_value="x=7")
    spans = sorted((c.padded_from, c.shape, c.refusal) for c in result.specialization.clones)
    assert spans == [(1, "batch=1 seq=6", None), (7, "batch=1 seq=12", None)]
    assert not result.failures
    assert json.loads((tmp_path / "b" / "bundle.json").read_text())["padding"] == {
        "dimension": "seq",
        "side": "right",
        "input_axes": {"x": [1], "mask": [1]},
        "values": {"x": 7, "mask": 0},
        "output_axes": {"y": [1]},
    }
    assert_right(shapebench.load(tmp_path / "b"), layer, [feeds(n) for n in range(1, 15)])


@pytest.mark.parametrize(
    ("backend", "refusal", "text"),
    [
        ("faulty:delay_ms=50", "no gain", "is worth it"),
        ("faulty:fault=scale", "mismatch", "could be used"),
    ],
)
def test_a_clone_that_is_slow_or_wrong_is_not_taken(
    specialize, layer, tmp_path, backend, refusal, text
):
    keywords = {"backend": backend, "fallback": "onnxruntime", "max_clones": 1, "launches": 2}
    result = specialize(layer, dim="seq=3..4", requests=6, **keywords)
    assert result.specialization.clones[0].refusal.startswith(refusal)
    assert result.recommendations[0].text.startswith(f"No clone {text}")
    assert len(result.failures) == (refusal == "mismatch")
    assert sorted(path.name for path in (tmp_path / "b").iterdir()) == ["bundle.json", "fallback"]


def test_a_shape_that_was_drawn_by_luck_gets_no_clone(specialize, layer):
    found = specialize(layer, dim="seq=1..1000", requests=5, max_clones=1).specialization
    assert found.coverage[3].requests == pytest.approx(4 / 1000)
    assert [clone.refusal[:8] for clone in found.clones] == ["too rare"]


def test_padding_is_refused_if_the_outputs_prove_nothing(specialize, tmp_path):
    text = POOLED.replace(
        "y = ReduceMean(x, a)", "m = ReduceMean(x, a) s = Sub(m, far) y = Sigmoid(s)"
    )
    with pytest.raises(Error, match="cannot show that padding"):
        specialize(
            tiny.save(tmp_path / "m.onnx", text, far=np.float32(19)), dim="seq=2..9", pad="seq"
        )


def test_drift_that_is_accepted_is_no_mismatch(specialize, tmp_path):
    model = tiny.save(tmp_path / "m.onnx", POOLED)
    with pytest.raises(Error, match=r"(?s)changes the outputs.*off by 0\.\d.*--accept-drift"):
        specialize(model, dim="seq=2..9", pad="seq")
    result = specialize(model, dim="seq=2..9", pad="seq", accept_drift=True, max_clones=1)
    assert result.specialization.padding_drift > 0.1
    assert [clone.refusal for clone in result.specialization.clones] == [None]
    assert result.rows[1].status == "ok"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dim": "seq=4"}, "needs traffic"),
        ({"dim": "seq=2..9", "pad": "seq"}, "does not follow it one for one"),
        ({"dim": "seq=2..9", "pad": "sq"}, "Did you mean 'seq'"),
        (
            {"dim": "seq=2..9", "fallback": "faulty:without=DYNAMIC_SHAPES"},
            "cannot be the fallback",
        ),
        ({"dim": "seq=2..9", "max_size": "10B"}, "the fallback alone is"),
    ],
)
def test_what_cannot_work_is_refused(specialize, tmp_path, keywords, message):
    with pytest.raises(Error, match=message):
        specialize(tiny.save(tmp_path / "m.onnx", STRIDED), **keywords)
    assert not (tmp_path / "b").exists()
