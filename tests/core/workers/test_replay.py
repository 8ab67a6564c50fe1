"""The order of a mix's calls, played against a cache of shapes and no clock."""

import functools

import numpy as np
import pytest

from shapebench.workers.drivers.closed_loop import Replay

SHAPES = 60


def replay(requests, concurrency=1):
    order = np.random.default_rng(0).permutation(np.arange(requests) % SHAPES).tolist()
    return Replay(order, blocks=10, concurrency=concurrency)


def share_missed(driver, kept):
    """By sessions that each keep their latest shapes."""
    count = driver.concurrency
    sessions = [functools.lru_cache(kept)(lambda request: None) for _ in range(count)]

    def misses_after(turns):
        for turn in turns:
            for place, session in enumerate(sessions):
                for request in (turn.previous, *turn.requests[place::count]):
                    session(request)
        return sum(session.cache_info().misses for session in sessions)

    settling = misses_after(driver.settling_turns())
    return (misses_after(driver.turns(0.001)) - settling) / len(driver.order)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("requests", [1, 60, 480])
def test_no_session_meets_a_new_shape_in_the_replay(requests, concurrency):
    assert share_missed(replay(requests, concurrency), SHAPES) == 0


@pytest.mark.parametrize("kept", [1, 15, 30, 45])
@pytest.mark.parametrize("requests", [60, 120, 480])
def test_a_small_cache_misses_as_often_as_in_a_service(requests, kept):
    assert share_missed(replay(requests), kept) == pytest.approx(1 - kept / SHAPES, abs=0.07)


def test_a_later_launch_does_not_cut_the_replay_again():
    first = replay(480).fitted(0.1, 0)
    assert len(first.order) == len(first.fitted(0.5, 1).order) == 200
