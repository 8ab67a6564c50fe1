from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapebench import Error
from shapebench.backend import Session, TensorSpec
from shapebench.deploy import model
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.routing import CloneShapes, Padding

SPECS = (TensorSpec("x", "float32", (None, None)), TensorSpec("=m", "int64", (None, None)))
MANIFEST = SimpleNamespace(inputs=SPECS, outputs=(TensorSpec("y", "float32", (None, None)),))


class Echo(Session):
    """It reuses its output's buffer, and takes only its own shapes."""

    def __init__(self, shapes=None):
        self.shapes, self.calls, self.buffer = shapes, 0, np.zeros(10_000, np.float32)

    def run(self, feeds):
        assert self.shapes in (None, {name: array.shape for name, array in feeds.items()})
        assert all(array.flags.c_contiguous for array in feeds.values())
        self.calls += 1
        out = self.buffer[: feeds["x"].size].reshape(feeds["x"].shape)
        out[...] = feeds["x"]
        return [out]


def request(x, mask):
    return {"x": np.arange(np.prod(x), dtype="f").reshape(x) + 1, "=m": np.ones(mask, np.int64)}


shapes = st.tuples(st.integers(1, 2), st.integers(0, 4))


@given(
    st.lists(st.tuples(shapes, shapes, st.integers(0, 3)), max_size=4),
    st.sampled_from([None, "left", "right"]),
    st.lists(st.tuples(shapes, shapes), min_size=1, max_size=30),
)
def test_no_shape_reaches_a_clone_that_it_does_not_match(builds, side, requests):
    clones = tuple(CloneShapes({"x": x, "=m": m}, reach if side else 0) for x, m, reach in builds)
    padding = side and Padding("n", side, {"x": (1,), "=m": (1,)}, {"x": 0, "=m": 0}, {"y": (1,)})
    fallback, *others = sessions = [Echo(), *(Echo(clone.shapes) for clone in clones)]
    loaded = model.Model(MANIFEST, sessions, Bundle(clones, padding))
    requests = [*requests, *((x, m) for x, m, _ in builds)] * 2
    answers = [loaded.run(request(x, m))["y"] for x, m in requests]
    for (x, m), answer in zip(requests, answers, strict=True):
        np.testing.assert_array_equal(answer, request(x, m)["x"], strict=True)

    def fits(x, m, clone):
        sizes = range(clone.most_padding + 1)
        return any({"x": (x[0], x[1] + k), "=m": (m[0], m[1] + k)} == clone.shapes for k in sizes)

    hot = sum(any(fits(x, m, clone) for clone in clones) for x, m in requests)
    assert (sum(each.calls for each in others), fallback.calls) == (hot, len(requests) - hot)


def test_a_shape_that_is_known_is_still_guarded():
    loaded, good = model.Model(MANIFEST, [Echo()], Bundle()), request((2, 2), (2, 2))
    loaded.run(good)
    assert loaded.run(good | {"x": good["x"].T})["y"].tolist() == [[1, 3], [2, 4]]
    for bad in ({"x": good["x"].astype(">f4")}, {"=m": good["x"]}, {"other": good["x"]}):
        with pytest.raises(Error):
            loaded.run(good | bad)


@pytest.mark.parametrize("size", ["1e999", "null", '"x"'])
def test_a_damaged_manifest_is_refused(tmp_path, size):
    clones = f'[{{"shapes": {{"x": [{size}]}}, "most_padding": 0}}]'
    (tmp_path / "bundle.json").write_text(f'{{"bundle_version": 1, "clones": {clones}}}')
    with pytest.raises(Error, match="the bundle is damaged"):
        Bundle.read(tmp_path)


def test_counting_shapes_takes_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "MOST_REMEMBERED", 40)
    loaded = model.Model(MANIFEST, [Echo()], Bundle())
    for length in range(500):
        loaded.run(request((1, length), (1, 1)))
        loaded.run(request((1, 7), (1, 1)))
    loaded.write_workload(tmp_path / "seen.csv")
    header, *lines = [line.split(",") for line in (tmp_path / "seen.csv").read_text().split()]
    assert (header, lines[0][0], len(lines) <= 40) == (["x", "'=m", "count"], "1x7", True)
    assert sum(int(line[2]) for line in lines) == pytest.approx(1000, abs=20)
    assert len(loaded._routes) <= 40
