import pytest

from documents import result, row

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
