import pytest

from shapebench import Error
from shapebench.config.gate import GateConfig
from shapebench.config.timing import TimingConfig, parse_seconds
from shapebench.measure import budget


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        (90, 90),
        ("90s", 90),
        ("2m", 120),
        (" 1.5 MIN ", 90),
        ("1m30s", 90),
        ("1h", 3600),
    ],
)
def test_a_time_is_read_as_people_type_it(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1", "0", "2 days", "1m30", "1,5m", "nan", "500ms"])
def test_any_other_is_refused(text):
    with pytest.raises(Error, match="--time"):
        parse_seconds(text)


@pytest.mark.parametrize(
    ("time", "launch_s", "launches"), [(None, 1, 20), (None, 9, 5), (10, 3, 3), (1, 9, 2)]
)
def test_no_launch_starts_that_would_overrun_but_for_the_fewest(
    monkeypatch, time, launch_s, launches
):
    clock = [0.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: clock[0])
    left = budget.Budget(TimingConfig().until_settled(time, GateConfig(), False))
    while not left.is_spent:
        clock[0] += launch_s
        left.count_launch()
    assert (left.launches, left.left_s, left.done) == (launches, 0, 1)
