"""The stopping rule, on simulated times."""

import math

import pytest

from documents import result, row
from shapebench.analysis.drift import without_drift
from shapebench.analysis.evidence import settled_by
from shapebench.analysis.limits import check_limits
from shapebench.analysis.ratios import Pairing
from shapebench.analysis.threads import fastest
from shapebench.config.gate import GateConfig
from shapebench.config.timing import TimingConfig
from shapebench.measure.stopping import alpha_share, is_look, rows_to_time


def timed(name, ms, launches=4, stopped="early", **fields):
    return row(name, ms, launches=launches, stopped=stopped, **fields)


def to_time(*rows):
    wanted = rows_to_time(result(*rows))
    return {each.name for each in rows if each.id in wanted}


@pytest.mark.parametrize("last", [2, 4, 7, 40, 5000])
def test_all_looks_together_spend_the_level_and_no_more(last):
    early, late = timed("a static", 1), timed("a static", 1, stopped="time")
    spent = sum(alpha_share(count, early, early) for count in range(last + 1) if is_look(count))
    assert spent < 0.5
    assert spent + alpha_share(last, late, late) == pytest.approx(1)


def test_a_fixed_number_of_launches_keeps_the_whole_level():
    fixed = timed("a static", 1, stopped=None)
    assert alpha_share(6, fixed, fixed) == 1


def test_the_same_launches_give_a_wider_interval_if_the_run_could_have_gone_on():
    def width(stopped):
        rows = [timed(name, 1, 6, stopped, noise=0.05) for name in ("a original", "a static")]
        return math.log(result(*rows).comparisons[0].high / result(*rows).comparisons[0].low)

    assert width("early") > width("time") > width(None)


def test_clear_differences_need_no_more_launches():
    assert not to_time(timed("a original", 10), timed("a static", 7), timed("b static", 4))


def test_only_the_close_rows_go_on_with_the_baseline():
    rows = [("a original", 10), ("a static", 30), ("b static", 5), ("c static", 5.05)]
    wanted = to_time(*(timed(name, ms, 8, noise=0.06) for name, ms in rows))
    assert wanted == {"a original", "b static", "c static"}


def test_a_wrong_row_is_not_timed_further_however_close():
    wrong = timed("b static", 10.1, noise=0.1, status="mismatch")
    assert "b static" not in to_time(timed("a original", 10), timed("a static", 5), wrong)


def test_a_lone_row_gets_the_usual_launches():
    assert to_time(timed("a static", 1, 4))
    assert not to_time(timed("a static", 1, 6))


def slowing_machine(name, ms, launches):
    """It is twice as slow from the fifth launch on."""
    steady, slow = (timed(name, ms * factor, launches, noise=0) for factor in (1, 2))
    return steady.model_copy(update={"launches": [*steady.launches[:4], *slow.launches[4:]]})


def test_a_row_that_left_before_the_machine_slowed_does_not_look_faster():
    stayed, left = slowing_machine("a original", 10, 12), slowing_machine("b static", 15, 4)
    found = result(stayed, left)
    assert found.comparisons[0].ratio == pytest.approx(1.5)
    assert found.recommendations[0].use == [stayed.id]
    shown = without_drift(left, Pairing.among([left, stayed]).anchor)
    assert (shown.latency_ms.median, shown.drift_factor) == pytest.approx((30, 2))
    assert shown.launches == left.launches


def test_the_drift_of_one_device_says_nothing_of_another():
    stayed = slowing_machine("a original", 10, 12)
    left = timed("b static", 1, device="a GPU")
    assert without_drift(left, stayed) == left


def test_allowing_for_drift_passes_no_limit_that_the_measured_times_break():
    left = timed("b static", 15, drift_factor=0.5)
    (found,) = check_limits([left], GateConfig.parse({"max_latency": "20ms"}))
    assert (found.level, found.seen().count("30")) == ("failure", 1)


def test_counts_of_threads_are_compared_over_the_launches_that_all_had():
    left, stayed = timed("a static", 15, noise=0), slowing_machine("a static", 10, 40)
    stayed = stayed.model_copy(update={"latency_ms": timed("a static", 20).latency_ms})
    found = fastest("", {"threads=1": left, "threads=2": stayed}, by_throughput=False)
    assert (found.best, found.tied) == ("threads=2", ())
    assert found.figures == {"threads=1": "15.0 ms", "threads=2": "10.0 ms"}


@pytest.mark.parametrize(
    ("gate", "limit", "sampled", "block_s"),
    [(False, False, True, 0.015), (True, False, False, 0.05), (False, True, False, 0.05)],
)
def test_no_check_of_latency_rests_on_a_sample_of_the_mix(gate, limit, sampled, block_s):
    timing = TimingConfig().until_settled(
        None, GateConfig(max_latency_ms={"p99": 1} if limit else {}), gate
    )
    assert (timing.short, timing.block_s) == (sampled, block_s)


def test_the_time_that_is_advised_follows_from_what_the_launches_took():
    slow = timed("a static", 1, 6, "time")
    ends = [each.model_copy(update={"end_s": 15 * (each.number + 1)}) for each in slow.launches]
    assert "--time 5m " in settled_by(20, [slow.model_copy(update={"launches": ends})])
