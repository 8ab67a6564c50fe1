"""An artifact checks itself on a CPU that it has not seen."""

import json
import shutil

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import shapebench
import tiny
from shapebench import Error
from shapebench.deploy import cpu
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.deviation import deviation
from shapebench.deploy.routing import CloneShapes
from shapebench.deploy.self_check import EXPECTED, write_expected
from shapebench_onnxruntime.session import PlainSession

TEXT = """g (float[64] x) => (float[64] y, int64 best, float[64] ranked, float[64] noise)
    <int64[1] k = {64}, float[64] ids = {%s}> {
    y = Tanh(x)
    best = ArgMax<keepdims = 0>(x)
    top, order = TopK(x, k)
    ranked = Gather(ids, order)
    noise = RandomNormalLike(x)
}""" % ", ".join(map(str, range(64)))  # noqa: UP031
NAMES = ["y", "best", "ranked", "noise"]
INPUTS = [{"x": np.random.default_rng(seed).standard_normal(64, np.float32)} for seed in range(3)]
TIES = [{"x": np.ones(64, np.float32)}]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    model = tiny.save(folder / "model.onnx", TEXT)
    shapebench.build(model, backend="onnxruntime", out=folder / "out", threads=1)
    shutil.rmtree(folder / "out" / EXPECTED, ignore_errors=True)
    return folder / "out", onnxruntime.InferenceSession(model)


@pytest.fixture
def keep(built, tmp_path, monkeypatch):
    """A copy of the artifact, with expected outputs from a CPU called "there"."""
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))

    def keep(inputs=INPUTS, names=NAMES[:3], folder="artifact", **keywords):
        artifact = shutil.copytree(built[0], tmp_path / folder)
        outputs = [dict(zip(names, built[1].run(names, each), strict=True)) for each in inputs]
        move_to("there", monkeypatch)
        write_expected(artifact, inputs, outputs, **{"limit": 3e-3, "lossy": False} | keywords)
        move_to("here", monkeypatch)
        return artifact

    return keep


@pytest.fixture
def kernels(monkeypatch):
    """This CPU's kernels: `kernels(y=f)` changes an output to `f(y, x)`. It returns their calls."""
    run = PlainSession.run

    def kernels(**changes):
        def changed(self, feeds):
            calls.append(feeds)
            outputs = zip(NAMES, run(self, feeds), strict=True)
            return [changes[n](a, feeds["x"]) if n in changes else a for n, a in outputs]

        calls = []
        monkeypatch.setattr(PlainSession, "run", changed)
        return calls

    return kernels


def move_to(name, monkeypatch):
    monkeypatch.setattr(cpu, "identity", lambda: name)


def test_it_is_checked_once_on_each_new_cpu_and_never_written_to(keep, kernels, monkeypatch):
    artifact, counts = keep(), []
    before = sorted(artifact.rglob("*"))
    for name in ("there", "here", "here", "elsewhere", "here"):
        move_to(name, monkeypatch)
        calls = kernels()
        shapebench.load(artifact)
        counts.append(len(calls))
    assert counts == [0, 3, 0, 3, 0]
    assert sorted(artifact.rglob("*")) == before


def test_the_check_is_not_counted_as_traffic(keep, tmp_path):
    shapebench.load(keep()).write_workload(tmp_path / "seen.csv")
    assert (tmp_path / "seen.csv").read_text().split() == ["x,count"]


def test_an_artifact_that_never_ran_is_checked_where_it_was_built(keep, kernels, monkeypatch):
    artifact, calls = keep(ran_here=False), kernels()
    move_to("there", monkeypatch)
    shapebench.load(artifact)
    assert len(calls) == 3


def test_without_a_writable_cache_each_load_checks(keep, kernels, tmp_path):
    artifact, calls = keep(), kernels()
    (tmp_path / "cache").write_text("not a folder")
    for _ in range(2):
        shapebench.load(artifact)
    assert len(calls) == 6


def test_an_artifact_without_expected_outputs_loads_unchecked(built, kernels, monkeypatch):
    move_to("elsewhere", monkeypatch)
    calls = kernels()
    shapebench.load(built[0])
    assert not calls


def on_first_set(change):
    return lambda array, x: change(array) if np.allclose(x, INPUTS[0]["x"]) else array


@pytest.mark.parametrize(
    ("output", "change", "message"),
    [
        ("y", lambda y, x: y * np.float32(1.01), "'y' is off by 0.01, over the limit of 0.003"),
        ("y", lambda y, x: y * np.nan, "'y' is off by inf"),
        ("y", lambda y, x: y[:8], "'y' is off by inf"),
        ("y", on_first_set(np.negative), "'y' is off by 2"),
        ("y", lambda y, x: np.random.default_rng().random(64, "f"), "'y' is off"),
        ("y", lambda y, x: y.reshape(7), "fails on this CPU: cannot reshape"),
        ("best", lambda best, x: best + 1, "'best' is off by 1"),
    ],
)
def test_wrong_outputs_are_refused_each_time(keep, kernels, output, change, message):
    artifact = keep()
    kernels(**{output: change})
    for _ in range(2):
        with pytest.raises(Error, match=message + r"(?s:.*)Build it again on this machine"):
            shapebench.load(artifact)


@pytest.mark.parametrize(
    ("keywords", "changes"),
    [
        ({}, {"y": lambda y, x: y * np.float32(1.0001)}),
        ({}, {"best": on_first_set(lambda best: best + 1)}),
        ({"inputs": TIES}, {"best": lambda b, x: 63 - b, "ranked": lambda r, x: r[::-1]}),
        (
            {"limit": 0.1, "lossy": True},
            {"y": lambda y, x: y * np.float32(1.05), "best": lambda best, x: best + 1},
        ),
    ],
    ids=["rounding", "one flipped choice", "ties in another order", "coarse arithmetic"],
)
def test_what_another_cpu_may_change_is_not_refused(keep, kernels, keywords, changes):
    artifact, calls = keep(**keywords), kernels(**changes)
    shapebench.load(artifact)
    assert calls


def test_a_check_without_evidence_says_so_and_is_not_remembered(keep, kernels):
    artifact = keep(TIES, ["ranked"])
    kernels(ranked=lambda ranked, x: ranked[::-1])
    for _ in range(2):
        with pytest.warns(UserWarning, match="could not be checked on this CPU"):
            shapebench.load(artifact)


def test_each_part_of_a_bundle_is_checked(keep, kernels, tmp_path):
    keep(names=["best"], folder="bundle/fallback")
    keep(names=["y"], folder="bundle/clone-1")
    Bundle((CloneShapes({"x": (64,)}),)).write(tmp_path / "bundle")
    for name in ("best", "y"):
        kernels(**{name: lambda array, x: array + 1})
        with pytest.raises(Error, match=f"'{name}' is off"):
            shapebench.load(tmp_path / "bundle")


@pytest.mark.parametrize("file", ["check.json", "outputs/0.0.npy", "inputs/index.json"])
def test_damaged_expectations_do_not_blame_the_cpu(keep, file):
    path = (artifact := keep()) / EXPECTED / file
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(Error, match="the artifact is damaged"):
        shapebench.load(artifact)


def test_a_later_format_is_refused(keep):
    ((artifact := keep()) / EXPECTED / "check.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(Error, match="newer shapebench"):
        shapebench.load(artifact)


@pytest.mark.parametrize(
    ("got", "want", "dtype", "error"),
    [
        ([1, 5], [1, 4], np.float32, 0.25),
        ([1, 5], [1, 4], ml_dtypes.bfloat16, 0.25),
        ([1, 5, -1e9], [1, 4, -1e9], np.float32, 0.25),
        ([1, 5, 7], [1, 4, np.nan], np.float32, 0.25),
        ([0, 101], [1, 100], np.uint8, 0),
        ([0, 111], [1, 100], np.uint8, 0.1),
        ([1, 2, 3, 5], [1, 2, 3, 4], np.int64, 0.25),
        (["a", "bc"], ["a", "b"], str, 0.5),
        ([], [], np.float32, 0),
        (5, 4, np.float64, 0.25),
    ],
)
def test_deviation(got, want, dtype, error):
    assert deviation(np.array(got, dtype), np.array(want, dtype), lossy=False) == error
