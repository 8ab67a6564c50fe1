import re
import threading

import pytest

from documents import result, row, unmeasured
from shapebench.progress import Advance, within
from shapebench.results.interim import Interim
from shapebench_cli.views.progress import steps


@pytest.fixture
def screen(monkeypatch, capsys):
    """Gives what was drawn on a terminal of 80 by 24 since it was last asked."""
    for name, value in {"FORCE_COLOR": 1, "TERM": "xterm", "COLUMNS": 80, "LINES": 24}.items():
        monkeypatch.setenv(name, str(value))

    def drawn():
        out, err = capsys.readouterr()
        assert not out
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", err)

    return drawn


def test_the_table_fills_in_above_a_bar_and_the_time_left(screen):
    before = result(unmeasured("a static", "failed"), unmeasured("b static", "failed"))
    after = result(row("a static", 12.5), row("b static", 25))
    with steps() as progress:
        progress(Interim("Measuring", 0, None, before))
        assert screen().count("waiting") == 2
        progress(within("m", Interim("Measuring", 0.5, 75, after)))
        *table, status = screen().splitlines()
    assert any(re.match(r"a +static +fp32 +12\.5", line) for line in table)
    assert re.fullmatch("m: Measuring  ━{9,}─{9,}  50%, at most 1:15 left", status)


def test_nothing_runs_between_two_steps(screen):
    others = set(threading.enumerate())
    with steps() as progress:
        progress(Interim("Measuring", 0.5, 1, result(row("a static", 10))))
        assert "Measuring" in screen()
        assert set(threading.enumerate()) <= others


def test_a_sweep_that_is_too_tall_shows_the_workload_that_was_measured_last(screen):
    def sweep(ahead):
        rows = (
            row("a static", 10, launches=2 + (n == ahead), workload=f"seq={n}") for n in range(9)
        )
        return Interim("Measuring " + "x" * 200, 0.5, 1, result(*rows))

    with steps() as progress:
        progress(sweep(None))
        screen()
        progress(sweep(6))
        drawn = screen()
    assert re.findall(r"seq=\d", drawn) == ["seq=6"]
    assert max(map(len, drawn.splitlines())) <= 80


def test_a_log_gets_a_few_plain_lines(capsys):
    with steps() as progress:
        progress("Reading the model")
        for number in range(50):
            progress(f"Building {number}")
        for number in range(50):
            progress(Advance("Measuring", number / 50, 9))
    assert capsys.readouterr() == ("", "Reading the model ...\nMeasuring ...\n")
