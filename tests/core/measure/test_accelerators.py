import pytest

import tiny


@pytest.mark.usefixtures("plugins")
def test_rows_that_do_not_fit_on_a_device_together_take_turns_with_the_baseline(layer, tmp_path):
    (seats := tmp_path / "seats").mkdir()
    (seats / "only").touch()
    backends = [f"faulty:device=GPU,seats={seats},touch_mb={n}" for n in (1, 2)]
    result = tiny.run(layer, "onnxruntime", *backends, dim="seq=4", launches=2)
    assert [row.status for row in result.rows] == ["ok"] * 3
    assert [len(row.launches) for row in result.rows] == [4, 2, 2]
