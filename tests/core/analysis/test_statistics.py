import math

import numpy as np
import pytest

from shapebench.analysis.statistics import Estimate, critical_t, holm_levels, p_value


@pytest.mark.parametrize(
    ("alpha", "df", "tabled"),
    [(0.05, 1, 12.706), (0.05, 5, 2.571), (0.01, 2, 9.925), (0.001, 30, 3.646), (0.05, 199, 1.972)],
)
def test_critical_values_are_those_of_the_tables(alpha, df, tabled):
    assert critical_t(alpha, df) == pytest.approx(tabled, abs=1e-3)


@pytest.mark.parametrize(
    ("df", "t", "tabled"),
    [(200, 1.972, 0.05), (300, 1.968, 0.05), (500, 2.586, 0.01), (1000, 3.300, 0.001)],
)
def test_many_launches_have_the_p_values_of_the_tables(df, t, tabled):
    assert p_value(t, df) == pytest.approx(tabled, rel=2e-3)
    assert critical_t(tabled, df) == pytest.approx(t, abs=1e-3)


def simulate(ratio, spread, count=1000, launches=6):
    draws = np.random.default_rng(0).normal(math.log(ratio), spread, (count, launches))
    return [Estimate.of(list(values)) for values in draws]


def share(estimates, *verdicts):
    return np.mean([each.verdict() in verdicts for each in estimates])


def test_intervals_cover_the_truth_19_times_in_20():
    covered = [abs(each.mean - math.log(1.3)) <= each.half_width() for each in simulate(1.3, 0.07)]
    assert 0.93 < np.mean(covered) < 0.97


def test_a_tenth_slower_is_found_on_a_quiet_machine():
    assert share(simulate(1.1, 0.028), "slower") > 0.99


def test_a_difference_that_is_certain_but_tiny_is_the_same():
    assert share(simulate(1.01, 0.001), "same") == 1


def test_noise_gives_no_verdict_rather_than_a_wrong_one():
    estimates = simulate(1.0, 0.2)
    assert share(estimates, "faster", "slower") < 0.07
    assert share(estimates, "inconclusive") > 0.9


def test_many_comparisons_do_not_multiply_false_verdicts():
    estimates, wrong = simulate(1.0, 0.1, 6000), []
    for start in range(0, len(estimates), 12):
        family = estimates[start : start + 12]
        verdicts = map(Estimate.verdict, family, holm_levels(family))
        wrong.append(bool({"faster", "slower"} & set(verdicts)))
    assert np.mean(wrong) < 0.07  # Without a correction it is 0.46.


def test_the_stated_detectable_slowdown_is_detected():
    stated = np.median([each.detectable() for each in simulate(1.0, 0.05, 200)])
    assert 0.8 < share(simulate(1 + stated, 0.05), "slower") < 0.97


def test_the_launches_asked_for_would_settle_it():
    unsure = Estimate(math.log(1.04), 0.03, 5)
    needed = unsure.launches_needed()
    assert unsure.verdict() == "inconclusive"
    assert Estimate(unsure.mean, 0.03 * (6 / needed) ** 0.5, needed - 1).verdict() == "slower"


def test_one_launch_supports_no_verdict():
    assert Estimate.of([math.log(10)]).verdict() == "inconclusive"


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_the_launches_asked_for_settle_a_new_run_nine_times_in_ten(threshold):
    random, settled = np.random.default_rng(0), []
    for truth in np.log(random.uniform(0.9, 1.15, 400)):
        first = Estimate.of(random.normal(truth, 0.06, 6).tolist())
        if not first.is_settled(threshold=threshold) and (
            needed := first.launches_needed(threshold=threshold)
        ):
            again = Estimate.of(random.normal(truth, 0.06, needed).tolist())
            settled.append(again.is_settled(threshold=threshold))
    assert len(settled) > 50
    assert np.mean(settled) > 0.82


def test_a_gate_names_no_slowdown_that_it_would_pass():
    sharp = Estimate(0, 0.001, 5)
    assert 0.3 < sharp.detectable(threshold=0.3) < 0.31
    assert sharp.detectable(threshold=0.01) < 0.02 < sharp.detectable()
