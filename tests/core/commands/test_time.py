"""Runs whose length the stopping rule decides."""

import pytest

import tiny
from shapebench.measure import engine

pytestmark = pytest.mark.usefixtures("plugins")


def run(model, **keywords):
    return tiny.run(model, launches=None, quick=False, original=True, **keywords)


def test_a_spent_budget_still_gives_an_interval(layer):
    result = run(layer, dim="seq=8", dynamic=False, time="0.01s")
    assert [(len(row.launches), row.stopped) for row in result.rows] == [(2, "time")] * 2
    assert (result.settings.launches, result.settings.time_s) == (2, 0.01)
    assert result.comparisons[0].high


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
