import re

import pytest

from documents import result, row
from shapebench.analysis.advice import recommend
from shapebench.analysis.limits import check_limits, over_limits
from shapebench.config.gate import GateConfig
from shapebench.results.document import Memory, Sights

YOURS = row("onnxruntime original", 20)


def advice(*rows):
    return result(*rows).recommendations[0]


def test_a_clear_winner_is_named():
    found = advice(YOURS, row("a static", 10), row("b static", 15))
    assert found.text.startswith("Use a static: 2.0")
    assert "A static build serves this shape only." in found.details


def test_leaders_that_tie_are_not_ranked():
    text = advice(YOURS, row("a static", 10), row("b static", 10.05)).text
    assert text.endswith("cannot be told apart; both beat your model as it is.")


def test_nothing_beats_the_original():
    assert advice(YOURS, row("a static", 20.1), row("b static", 30)).text == (
        "Nothing beats your model as it is."
    )


def test_noise_is_not_taken_for_a_win():
    found = advice(YOURS, row("a static", 19, noise=0.2))
    assert found.text == "Nothing is shown to beat your model as it is."
    assert any("--launches" in detail for detail in found.details)


def test_drift_that_all_rows_share_does_not_hide_a_difference():
    rows = [row("onnxruntime original", 20, drift=0.3), row("a static", 18, drift=0.3)]
    assert result(*rows).comparisons[0].verdict == "faster"


@pytest.mark.parametrize("flaw", [{"status": "mismatch"}, {"lossy": True, "precision": "bf16"}])
def test_a_wrong_or_lossy_row_never_wins(flaw):
    assert advice(YOURS, row("a static", 1, **flaw)).use == [YOURS.id]


def test_an_unverified_winner_comes_with_a_warning():
    found = advice(YOURS, row("a static", 10, status="unverified"))
    assert "Beware: the outputs of a static are not verified." in found.details


def test_the_cost_of_genericity_is_a_figure_only_with_a_verdict():
    found = advice(
        row("a static", 10, noise=0),
        row("a dynamic", 12, noise=0),
        row("b static", 30),
        row("b dynamic", 33, noise=0.3),
    )
    assert found.details[-1].endswith("a +20%, b not settled.")
    assert (found.best_static, found.best_dynamic) == (
        "m/a/static/fp32/seq=8",
        "m/a/dynamic/fp32/seq=8",
    )


def test_a_sweep_says_where_the_winner_changes():
    times = {"batch=1": (10, 20), "batch=4": (40, 50), "batch=8": (90, 70)}
    rows = [
        row(name, ms, workload=workload)
        for workload, pair in times.items()
        for name, ms in zip(("a static", "b static"), pair, strict=True)
    ]
    expected = "The winner changes: a static from batch=1, then b static from batch=8."
    assert result(*rows).notes[0] == expected


def test_even_one_row_says_what_it_could_have_detected():
    assert "smallest slowdown" in result(YOURS).notes[-1]


def holding(name, ms, mb, **fields):
    return row(name, ms, memory_mb=Memory(first=10, peak=mb), **fields)


def within(rows, **limits):
    barred = set(over_limits(rows, GateConfig.parse(limits)))
    return result(*rows, barred=barred).recommendations[0]


def test_a_row_over_a_limit_is_never_recommended():
    fat, lean = holding("a static", 5, 900), holding("b static", 10, 50)
    found = within([YOURS, fat, lean, holding("c static", 1, 900, lossy=True)], max_memory="500MB")
    assert (found.use, found.best_static) == ([lean.id], lean.id)
    assert found.text.startswith("Within your limits, use b static: 2.0")
    assert "Over your limits: a static." in found.details
    assert not any("trade" in detail for detail in found.details)


def test_nor_is_the_users_own_model():
    slower = holding("a static", 30, 50)
    assert within([YOURS, slower, holding("b static", 40, 50)], max_memory=60).use == [slower.id]
    assert within([YOURS, slower], max_latency="1ms").use == []


def test_nor_is_one_whose_few_calls_were_over_a_limit_on_the_tail():
    assert within([row("a static", 100, calls=1)], max_latency="p99=50ms").use == []


@pytest.mark.parametrize("yours_ms", [10, 20])
def test_of_rows_that_tie_the_leanest_is_named(yours_ms):
    tied = holding("a static", 10, 100), holding("b static", 10.05, 40)
    found = advice(row("onnxruntime original", yours_ms), *tied, holding("c static", 15, 5))
    assert any("b static is the leanest: 40 MB, against 100." in each for each in found.details)


def in_a_mix(name, first, later, **fields):
    return row(name, later, sights=Sights(first_ms=first, later_ms=later), **fields)


def test_first_sights_are_named_where_they_could_change_the_choice():
    steady = in_a_mix("a dynamic", 10.5, 10.6)
    found = advice(steady, in_a_mix("b dynamic", 14.9, 9.04))
    assert found.text == "Use b dynamic: it is the fastest."
    assert found.details[0].endswith("prefer that if over 26% of requests bring a new shape.")
    assert advice(steady, in_a_mix("b dynamic", 8, 2)).details == []


def test_growth_in_memory_is_named_if_another_row_has_none():
    grows = holding("b dynamic", 5, 400, memory_grows=True)
    (said,) = advice(row("a dynamic", 10), grows).details
    assert said.endswith("to 400 MB here. If that matters, a dynamic stays at 100 MB.")
    assert advice(row("a dynamic", 1), grows).details == []


@pytest.mark.parametrize("count", [7, 13])
def test_a_leader_picked_from_equal_rows_is_seldom_told_apart(count):
    def has_false_verdict(seed):
        rows = [row(f"b{n} static", 10, noise=0.05, seed=seed) for n in range(count)]
        return any(c.verdict in ("faster", "slower") for c in recommend(rows).comparisons)

    assert sum(map(has_false_verdict, range(200))) <= 10


def test_every_pair_that_might_have_been_compared_counts():
    found = result(*(row(f"b{n} static", 10, noise=0.05) for n in range(7))).comparisons
    assert [c.confidence for c in found] == pytest.approx([1 - 0.05 / 21] * len(found))


@pytest.mark.parametrize(("stopped", "longer"), [("time", True), ("early", False)])
def test_launches_are_advised_only_to_a_user_who_chose_them(stopped, longer):
    yours = row("onnxruntime original", 20, stopped=stopped)
    said = " ".join(advice(yours, row("a static", 19, noise=0.2, stopped=stopped)).details)
    assert ("--launches" in said, "--time" in said) == (False, longer)


@pytest.mark.parametrize(("stopped", "flag"), [("time", "--time"), (None, "--launches")])
def test_too_few_calls_for_a_tail_ask_for_more_in_the_users_own_terms(stopped, flag):
    few = row("a static", 10, calls=1, stopped=stopped)
    found = check_limits([few], GateConfig.parse({"max_latency": "p99=50ms"}))
    assert re.findall(r"--\w+", " ".join(each.remedy() for each in found)) == [flag]
