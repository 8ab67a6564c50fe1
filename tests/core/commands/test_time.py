"""Runs whose length the stopping rule decides."""

import pytest

import tiny
from shapebench.measure import engine
from shapebench.results.table import sections

pytestmark = pytest.mark.usefixtures("plugins")
UNTIL_SETTLED = {"launches": None, "quick": False}


def run(model, **keywords):
    return tiny.run(model, original=True, **UNTIL_SETTLED, **keywords)


def test_a_spent_budget_still_gives_an_interval(layer):
    result = run(layer, dim="seq=8", dynamic=False, time="0.01s")
    assert [(len(row.launches), row.stopped) for row in result.rows] == [(2, "time")] * 2
    assert (result.settings.launches, result.settings.time_s) == (2, 0.01)
    assert result.comparisons[0].high
    assert 0 < result.rows[0].launches[0].end_s < result.rows[0].launches[1].end_s


def test_a_row_that_is_settled_leaves_and_keeps_its_figures(layer, monkeypatch):
    def original_and_static_once_more(result):
        more = len(result.rows[0].launches) < 5
        return {row.id for row in result.rows[:2] if more}

    monkeypatch.setattr(engine, "rows_to_time", original_and_static_once_more)
    result = run(layer, dim="seq=8", time="1h")
    assert [(len(row.launches), row.stopped) for row in result.rows] == [
        (count, "early") for count in (5, 5, 4)
    ]
    assert {row.status for row in result.rows} == {"ok"}
    assert result.rows[2].second_shape
    assert [row.drift_factor == 1 for row in result.rows] == [True, True, False]


def test_a_slow_mix_is_sampled_unless_the_requests_are_given(layer, monkeypatch):
    monkeypatch.setattr("shapebench.workers.drivers.sampled.SAMPLE_S", 0)
    sampled, whole = (run(layer, dim="seq=8..40", time=0.01, requests=n) for n in (None, 400))

    def calls(result):
        return {sum(b.count for b in each.blocks) for r in result.rows for each in r.launches}

    assert calls(whole) == {400}
    assert whole.workloads[0].mix.sample is None
    assert max(calls(sampled)) <= sampled.workloads[0].mix.sample + 1 < 100


def test_a_mix_whose_rows_all_fail_to_load_still_has_a_table(layer):
    result = tiny.run(layer, "faulty:fault=segfault,stage=load", dim="seq=8..40", **UNTIL_SETTLED)
    assert {(row.status, row.stage) for row in result.rows} == {("failed", "load")}


def test_a_row_stays_until_it_has_the_calls_for_a_limit_on_its_tail(layer):
    keywords = {"dim": "seq=8..9", "requests": 12, "max_latency": "p99=100s", "time": "1h"}
    result = tiny.run(layer, **keywords, **UNTIL_SETTLED)
    assert (result.outcome, result.settings.launches) == ("passed", 10)


def test_an_interrupted_run_does_not_say_that_it_needed_no_more_launches(layer):
    def interrupt(step):
        if step == "Measuring: launch 2":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as raised:
        tiny.run(layer, dim="seq=8", dynamic=False, progress=interrupt, **UNTIL_SETTLED)
    (section,) = sections(raised.value.result, verbose=True)
    assert "CPU): 1 launch, mean" in section.footnotes[-1]
