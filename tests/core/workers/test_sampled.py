"""The samples of a mix that launches replay."""

import functools

import numpy as np
import pytest

from shapebench.workers.drivers.sampled import SampledReplay

EVEN = np.arange(120, 320)


def fitted(sizes, call_s=0.02):
    order = np.random.default_rng(0).permutation(np.arange(400) % len(sizes)).tolist()
    return SampledReplay(order, 5, sizes=list(sizes)).fitted(call_s, 0)


def test_launches_replay_every_request_between_them_and_each_has_the_mean_size():
    first = fitted(EVEN)
    samples = [first.fitted(9, number).timed for number in range(len(first.samples))]
    assert len(samples) > 4
    assert sorted(np.concatenate(samples)) == sorted(first.order)
    assert [EVEN[sample].mean() for sample in samples] == pytest.approx(
        [EVEN.mean()] * len(samples), rel=0.02
    )


def test_a_few_huge_requests_are_in_every_sample():
    sizes = np.array([10] * 199 + [5000])
    assert all(199 in sample for sample in fitted(sizes).samples)


def test_a_quick_model_replays_it_all():
    assert len(fitted(EVEN, call_s=1e-4).timed) == 400


def test_the_first_launch_meets_every_shape_and_the_others_their_own():
    first = fitted(EVEN)
    later = first.fitted(9, 1)
    assert set(first.first_pass) == set(first.order)
    assert set(later.first_pass) == set(later.timed) < set(first.order)


@pytest.mark.parametrize(("kept", "forgets"), [(1000, False), (40, True)])
def test_a_runtime_that_keeps_few_shapes_meets_them_all_in_every_launch(kept, forgets):
    driver, session = fitted(EVEN), functools.lru_cache(kept)(lambda request: None)

    def call(request):
        before = session.cache_info().misses
        session(request)
        return 10 + 10 * (session.cache_info().misses - before)

    def times(turns):
        return [np.array([*map(call, (t.previous, *t.requests))][1:]) for t in turns]

    later = driver.after_trial(times(driver.settling_turns()), times(driver.trial_turns()))
    assert later.fitted(9, 1).meets_all == forgets


def test_the_first_few_samples_span_the_tail():
    """Or a runtime that is slow on the largest few percent could leave without meeting them."""
    sizes = np.arange(400, 800)
    tops = [sizes[list(sample)].max() for sample in fitted(sizes).samples]
    assert np.ptp(tops[:4]) > np.ptp(tops) / 2
