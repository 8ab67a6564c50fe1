"""`run --feed-back`."""

import numpy as np
import pytest

import shapebench
from tiny import run, save, statuses

CELL = """g (float[batch, 8] x, float[batch, 8] state)
    => (float[batch, 8] y, float[batch, 8] next) {{
    rate = Constant <value_float = {rate}> ()
    kept = Mul(state, rate)
    size = Abs(x)
    next = Add(kept, size)
    y = Sqrt(size)
}}"""
CHAOS = """g (float[1, 8] x, float[1, 8] state) => (float[1, 8] next) {
    gain = Constant <value_float = 3.0> ()
    sum = Add(state, x)
    wide = Mul(sum, gain)
    next = Sin(wide)
}"""


def cell(path, rate=1.0):
    return save(path, CELL.format(rate=rate))


def test_an_error_that_only_adds_up_is_caught(tmp_path, plugins):
    model, backends = cell(tmp_path / "cell.onnx"), ("onnxruntime", "faulty:fault=leak")
    assert set(statuses(run(model, *backends)).values()) == {"ok"}
    result = run(model, *backends, feed_back="next=state", requests=50)
    assert list(statuses(result).values()) == ["ok", "mismatch"]
    assert result.workloads[0].stream.steps == result.workloads[0].stream.checked_steps == 50
    assert sum(block.count for block in result.rows[0].launches[0].blocks) % 49 == 0


def test_a_gate_sees_the_drift_from_the_old_model(tmp_path):
    old, new = cell(tmp_path / "old.onnx"), cell(tmp_path / "new.onnx", 0.999)
    assert not run(new, baseline=old, fail_on="outputs").failures
    result = run(new, baseline=old, fail_on="outputs", feed_back="next=state", requests=50)
    assert "a later step of the stream" in result.failures[0]


def test_what_a_lossy_row_loses_adds_up_too(tmp_path):
    model, leaky = cell(tmp_path / "cell.onnx"), cell(tmp_path / "leaky.onnx", 0.9)
    seen = []

    def check(got, want):
        seen.append(got[-1]["next"].sum() / want[-1]["next"].sum())

    run(model, variant={"leaky": leaky}, check=check, feed_back="next=state", requests=100)
    assert seen[0] == pytest.approx(0.1, abs=0.03)


def test_a_stream_that_cannot_be_checked_is_unverified(tmp_path):
    model = save(tmp_path / "chaos.onnx", CHAOS.replace("3.0", "3000.0"))
    assert run(model, feed_back="next=state").rows[0].status == "unverified"


def test_a_chaotic_stream_is_checked_only_as_far_as_it_can_be(tmp_path):
    result = run(save(tmp_path / "chaos.onnx", CHAOS), feed_back={"next": "state"}, requests=100)
    assert result.rows[0].status == "ok"
    assert 2 < result.workloads[0].stream.checked_steps < 100


def test_samples_are_fed_in_their_order_from_a_state_of_zeros(tmp_path, monkeypatch):
    from shapebench.commands import run as command

    seen, group_rows = [], command.group_rows
    monkeypatch.setattr(command, "group_rows", lambda *a: seen.append(a[0][0]) or group_rows(*a))
    (tmp_path / "frames").mkdir()
    for number in range(12):
        np.savez(tmp_path / f"frames/{number}.npz", x=np.full((1, 8), number + 1, np.float32))
    run(
        cell(tmp_path / "cell.onnx"), feed_back="next=state", inputs=tmp_path / "frames", requests=6
    )
    assert [each["next"][0, 0] for each in seen[0].spec.case.stream.outputs] == [
        1,
        3,
        6,
        10,
        15,
        21,
    ]


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"feed_back": "state=next"}, "Write --feed-back next=state"),
        ({"feed_back": "nxt=state"}, "Did you mean 'next'"),
        ({"feed_back": "next"}, "Write OUTPUT=INPUT"),
        ({"feed_back": "next=state,y=state"}, "twice"),
        ({"feed_back": "next=state", "dim": "batch=1..4"}, "one shape, not a mix"),
        ({"feed_back": "next=state", "threads": 2, "concurrency": 2}, "one stream at a time"),
    ],
)
def test_bad_wires(keywords, said, tmp_path):
    with pytest.raises(shapebench.Error, match=said):
        run(cell(tmp_path / "cell.onnx"), **keywords)
