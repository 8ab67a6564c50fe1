import base64
import contextlib
import io
import json

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tiny
from plans import plan
from shapebench import Error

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
    made = plan(path, **options)
    workload = made.workload(made.traffic[0])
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


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("x.npy", b"8), }", b"8,  }"),
        ("x.npy", b"8), }" + b" " * 30, b"8" + b"9" * 30 + b"), }"),
        ("x.npz", b"PK\x01\x02-\x03-", b"PK\x01\x02-\x03^"),
    ],
)
def test_a_damaged_header_is_refused(layer, tmp_path, name, old, new):
    (np.save if name == "x.npy" else np.savez)(file := tmp_path / name, X)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(Error, match="is damaged"):
        sets(layer, inputs=file)


def polygraphy(array):
    np.save(data := io.BytesIO(), array)
    return {"array": base64.b64encode(data.getvalue()).decode(), "polygraphy_class": "ndarray"}


X = np.arange(16, dtype=np.float32).reshape(1, 2, 8)


@pytest.mark.parametrize("encode", [polygraphy, np.ndarray.tolist])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_holds_one_request_or_several(layer, tmp_path, encode, encoding):
    requests = [{"x": encode(X + n)} for n in range(2)]
    (file := tmp_path / "in.JSON").write_text(json.dumps(requests), encoding=encoding)
    first, second, _ = sets(layer, inputs=file)
    np.testing.assert_array_equal([first["x"], second["x"]], [X, X + 1], strict=True)


def test_a_pickle_in_json_is_not_opened(layer, tmp_path):
    (file := tmp_path / "in.json").write_text(json.dumps({"x": polygraphy(np.array([print]))}))
    with pytest.raises(Error, match="holds no arrays"):
        sets(layer, inputs=file)


@pytest.mark.parametrize("within", ["", "test_data_set_0"])
def test_an_onnx_test_folder_goes_by_name_or_by_place(layer, tmp_path, within):
    (folder := tmp_path / "test_data_set_0").mkdir()
    arrays = {"input_0": (X, ""), "input_1": (np.int32([[1, 0]]), "mask"), "output_0": (-X, "old")}
    for stem, (array, name) in arrays.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{stem}.pb")
    made = plan(layer, inputs=tmp_path / within)
    (sample,) = made.workload(made.traffic[0]).checks
    assert (sample.inputs["mask"].tolist(), sample.inputs["mask"].dtype) == ([[1, 0]], np.int64)
    np.testing.assert_array_equal([sample.inputs["x"], sample.expected["y"]], [X, -X])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["x", "mask", "array"]), inner)
    ),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(VALUES)
def test_any_json_is_read_or_refused_in_words(layer, tmp_path, document):
    (file := tmp_path / "in.json").write_text(json.dumps(document))
    with contextlib.suppress(Error):
        assert sets(layer, inputs=file)[0]["x"].dtype == np.float32
