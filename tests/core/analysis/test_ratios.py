import math

import pytest

from documents import row
from shapebench.analysis.gate import row_changes
from shapebench.analysis.ratios import Pairing
from shapebench.config.gate import GateConfig
from shapebench.results.document import Block, Launch


def launch(*medians, time_ms=1.0, wall=None, number=0, group=0):
    blocks = [
        Block(round=n, count=4, total_ns=4 * ns, median_ns=ns, wall_ns=wall or 4 * ns, cpu_ns=0)
        for n, ns in enumerate(medians)
    ]
    return Launch(number=number, group=group, time_ms=time_ms, warm_up_calls=1, blocks=blocks)


def timed(*launches, metric="median"):
    return row("a static", 1).model_copy(update={"launches": list(launches), "metric": metric})


def ratios(ours, theirs, anchor=None):
    return pytest.approx(list(map(math.exp, Pairing(anchor).log_ratios(ours, theirs))))


def test_a_disturbed_block_is_outvoted_and_each_round_has_its_own_speed():
    assert ratios(timed(launch(20, 900, 60)), timed(launch(10, 20, 30))) == [2]


def test_a_mix_is_compared_by_its_mean_as_its_blocks_are_different_work():
    ours = timed(launch(10, 10, 100, time_ms=40), metric="mean")
    assert ratios(ours, timed(launch(10, 10, 10, time_ms=10), metric="mean")) == [4]


def test_overlapping_requests_are_compared_by_how_many_get_done():
    ours, theirs = (timed(launch(10, wall=ns), metric="throughput") for ns in (20, 40))
    assert ratios(ours, theirs) == [0.5]


def test_launches_are_paired_by_number():
    theirs = timed(launch(50, number=2), launch(10, number=0))
    assert ratios(timed(launch(20, number=0), launch(7, number=1)), theirs) == [2]


def test_rows_of_different_groups_are_compared_through_the_anchor():
    """The machine is three times as slow in the second group."""
    anchor = timed(launch(10, group=0), launch(30, group=1))
    first, second = timed(launch(20, group=0)), timed(launch(120, group=1))
    assert Pairing.among([first, anchor, second]).anchor is anchor
    assert ratios(second, first, anchor) == [2]
    assert ratios(second, first) == []


def test_timed_twins_that_were_never_compared_fail_the_gate():
    new, old = timed(launch(10, group=0)), timed(launch(10, group=1))
    changes = row_changes(new, old, Pairing().compare(new, old, "gate"), GateConfig())
    assert [change.aspect for change in changes if change.fails] == ["latency"]
