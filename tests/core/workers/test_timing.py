"""On a clock that only the session moves."""

import gc
from types import SimpleNamespace

import pytest

from shapebench.backend import Session
from shapebench.workers import timing
from shapebench.workers.timing import TimingLoop

MS = 10**6


class Clocked(Session):
    """A request is its own time in milliseconds, unless `times` has some left."""

    def __init__(self, times=()):
        self.now, self.seen, self.collecting, self.times = 0, [], set(), iter(times)

    def run(self, feeds):
        self.now += round(next(self.times, feeds) * MS)
        self.seen.append(feeds)
        self.collecting.add(gc.isenabled())


@pytest.fixture
def clocked(monkeypatch):
    def make(times=()):
        session = Clocked(times)
        clock = SimpleNamespace(
            perf_counter_ns=lambda: session.now,
            perf_counter=lambda: session.now / 1e9,
            process_time_ns=lambda: session.now,
        )
        monkeypatch.setattr(timing, "time", clock)
        return session, TimingLoop([session])

    return make


def test_the_previous_request_is_run_and_not_timed(clocked):
    session, loop = clocked()
    calls = loop.block(9, [1, 2])
    assert (session.seen, calls.times_ns, calls.wall_ns) == ([9, 1, 2], [MS, 2 * MS], 3 * MS)
    assert (session.collecting, gc.isenabled()) == ({False}, True)


@pytest.mark.parametrize(("call_ms", "count"), [(3, 4), (50, 1)])
def test_a_block_ends_with_the_call_that_uses_up_its_time(clocked, call_ms, count):
    _, loop = clocked()
    assert len(loop.block(None, [call_ms], seconds=0.01).times_ns) == count


def test_warm_up_goes_on_while_calls_get_faster(clocked):
    _, loop = clocked([400, 200, 100])
    assert loop.warm_up(99, most_seconds=5) == (99 * MS, 4, True)
    _, loop = clocked([400, 200, 100])
    assert loop.warm_up(99, most_seconds=0.5) == (200 * MS, 2, False)


def test_several_callers_share_the_requests_out():
    sessions = [Clocked(), Clocked()]
    calls = TimingLoop(sessions).block(None, [1, 2, 3])
    assert ([each.seen for each in sessions], len(calls.times_ns)) == ([[1, 3], [2]], 3)
