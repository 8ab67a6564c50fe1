import numpy as np
import pytest

import tiny
from shapebench import Error
from shapebench.inputs.plan import Plan, Subject
from shapebench.inputs.source import find

LOOKUP = """g (int64[1, seq] ids, int64[1, seq] kinds, int64[1, seq] position_ids,
    int64[1, seq] attention_mask) => (float[1, seq, 2] y) <int64 two = {2}> {
    shifted = Add(ids, two)
    a = Gather(words, shifted)
    narrow = Cast <to = 6> (kinds)
    b = Gather(pair, narrow)
    y = Add(a, b)
}"""


@pytest.fixture
def lookup(tmp_path):
    tables = {"words": np.zeros((9, 2), np.float32), "pair": np.zeros((2, 2), np.float32)}
    return tiny.save(tmp_path / "m.onnx", LOOKUP, **tables)


def sets(path, **options):
    plan = Plan([Subject.open(find(path))], options, "run")
    workload = plan.workload(plan.traffic[0])
    return [*(check.inputs for check in workload.checks), *workload.spare_checks]


def test_generated_inputs_are_valid_by_construction(lookup):
    first, half_masked, _ = sets(lookup, dim="seq=200")
    assert set(first["ids"].flat) == set(range(7))
    assert set(first["kinds"].flat) == {0, 1}
    assert first["position_ids"].tolist() == [list(range(200))]
    assert first["attention_mask"].all()
    assert half_masked["attention_mask"].tolist() == [[1] * 100 + [0] * 100]


def test_the_seed_settles_them(layer):
    again, same, other = (sets(layer, dim="seq=4", seed=seed)[0]["x"] for seed in (1, 1, 2))
    assert np.array_equal(again, same)
    assert not np.array_equal(again, other)


def test_data_gives_the_shapes_and_takes_the_inputs_types(layer, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.full((2, 5, 8), 0.5))
    feeds = sets(layer, inputs=tmp_path / "in.npz")[0]
    assert (feeds["x"].dtype, feeds["x"].max(), feeds["mask"].shape) == (np.float32, 0.5, (2, 5))


def test_a_value_gives_a_shape(lookup):
    assert sets(lookup, value="ids=[[1,2,3]]")[0]["kinds"].shape == (1, 3)


def test_an_index_outside_its_table_is_refused(lookup):
    with pytest.raises(Error, match="holds 7, but its table ends at 6"):
        sets(lookup, dim="seq=2", value="ids=7")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}], object)}, "Python objects"),
        ({"maks": np.ones((1, 2))}, "Did you mean 'mask'"),
        ({"mask": np.full((1, 2), 0.5)}, "cannot hold 0.5"),
        ({"mask": np.ones((1, 3))}, "contradicts"),
    ],
)
def test_unfit_data_is_refused(layer, tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(Error, match=message):
        sets(layer, dim="seq=2", inputs=tmp_path / "in.npz")
