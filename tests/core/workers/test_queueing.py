import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapebench.analysis.queues import interval, statistic_of
from shapebench.config.arrivals import Arrivals
from shapebench.deploy.routing import Padding
from shapebench.workers.batching import Batching
from shapebench.workers.drivers.paced import Paced
from shapebench.workers.open_loop import Backlog
from shapebench.workers.queueing import Queue, poisson_gaps, simulate


def latencies(load, count, seed=0, instances=1, service=lambda batch: 1.0):
    due = np.cumsum(poisson_gaps(seed, 0, count)) / load / instances
    return simulate(due, np.zeros(count, int), instances, 1, 0, service)


def test_the_mean_wait_is_that_of_queueing_theory():
    assert latencies(0.7, 200_000).mean() - 1 == pytest.approx(0.7 / 0.3 / 2, rel=0.03)
    draw = np.random.default_rng(5).standard_exponential(200_000)
    two = latencies(0.6, len(draw), instances=2, service=lambda batch: draw[batch[0]])
    assert (two - draw).mean() == pytest.approx(0.36 / (1 - 0.36), rel=0.05)


def test_arrivals_are_one_stream_however_it_is_cut():
    assert np.array_equal(poisson_gaps(3, 0, 50)[20:], poisson_gaps(3, 20, 30))
    assert not np.array_equal(poisson_gaps(3, 0, 5), poisson_gaps(4, 0, 5))


def test_a_batch_leaves_when_it_is_full_or_has_waited():
    queue = Queue([0, 1, 2, 3, 20], [0, 1, 0, 0, 0], 2, 5)
    taken = [queue.take(free) for free in (0, 2, 7, 9, 99)]
    assert taken == [(2, [0, 2]), (6, [1]), (8, [3]), (25, [4]), None]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=30),
    st.integers(1, 4),
    st.integers(0, 6),
)
def test_each_arrival_is_served_once_and_never_early(arrivals, max_batch, wait):
    gaps, keys = zip(*arrivals, strict=True)
    due, free, served = np.cumsum(gaps).tolist(), 0, []
    queue = Queue(due, keys, max_batch, wait)
    while taken := queue.take(free):
        start, batch = taken
        assert len(batch) <= max_batch and len({keys[n] for n in batch}) == 1
        assert max(free, due[batch[-1]]) <= start <= max(free, due[batch[0]] + wait)
        free, served = start + 3, served + batch
    assert sorted(served) == list(range(len(due)))


@pytest.mark.parametrize("load", [0.4, 0.8])
def test_the_interval_of_a_short_run_holds_the_true_tail(load):
    true, long_run = np.percentile(latencies(load, 200_000, 999), 99), latencies(load, 30_000, 998)
    spans = [interval(latencies(load, 400, seed), long_run, "p99") for seed in range(100)]
    assert sum(span.low <= true <= span.high for span in spans) >= 92
    assert interval(latencies(load, 299), long_run, "p99") is None


def backlog(calls):
    return Backlog().after(("0", *call) for call in calls)


def test_small_batches_of_a_slow_shape_hide_no_overload():
    quick = [("0", size, size * 10**6) for size in (16, 18, 20)] * 10
    slow = [("1", size, size * 30 * 10**6) for size in (1, 2, 3)] * 10
    assert Backlog().after(quick + slow).load(385, 1, 64) == pytest.approx(1.5, rel=0.05)


def test_shapes_that_have_only_come_alone_are_no_overload():
    """Calls of 10 ms whatever their size, so that longer queues would join them."""
    alone = [(str(kind), 1, 10**7) for kind in range(100)]
    joined = [("common", size, 10**7) for size in (1, 2, 3)]
    seen = Backlog().after(alone + joined)
    assert seen.load(110, 1) > 1 and seen.load(110, 1, 16) == pytest.approx(1.1 / 16)
    assert Backlog().after(alone).load(110, 1, 16) == pytest.approx(1.1)


def test_one_stall_is_no_load():
    assert backlog([(1, 10**6)] * 100 + [(1, 10**10)]).load(500, 1) == pytest.approx(0.5)


def test_the_load_of_batches_is_judged_as_if_they_were_full():
    sizes = [1, 4, 3, 5, 4, 4]
    gaining = backlog([(size, 20 * 10**6) for size in sizes])
    assert gaining.load(200, 1) == 1 and gaining.load(200, 1, 16) == pytest.approx(0.25)
    linear = backlog([(size, size * 5 * 10**6) for size in sizes])
    assert linear.load(220, 1, 16) == pytest.approx(1.1)


def test_turns_serve_the_batches_of_one_unbroken_run():
    settings = {"order": None, "shapes": [0], "keys": [0], "max_batch": 8, "batch_wait_ms": 500}
    waits, taken = [], ()
    for number in range(2):
        for turn in Paced(rate=100, count=300, seed=0, number=number, **settings).turns(0):
            due, later = turn.schedule.due_ns, turn.schedule.later
            queue = Queue(due, turn.schedule.keys, 8, 5e8, later, taken)
            served = [
                (start, n) for start, batch in iter(lambda q=queue: q.take(0), None) for n in batch
            ]
            waits += [(start - due[n]) / 1e6 for start, n in served]
            taken = [n - (len(due) - later) for _, n in served if n >= len(due) - later]
    due = np.cumsum(poisson_gaps(0, 0, 600)) * 10
    assert np.allclose(waits, simulate(due, np.zeros(600), 1, 8, 500, lambda _: 0), atol=1e-3)


def test_requests_are_joined_only_if_all_that_they_share_is_equal():
    def request(length, rate=8):
        return {"ids": np.ones((1, length), int), "rate": np.array(rate)}

    exact = Batching({"ids": 0})
    padded = Batching({"ids": 0}, Padding("seq", "right", {"ids": (1,)}, {"ids": 0}, {}))
    assert exact.key(request(2)) == exact.key(request(2)) != exact.key(request(3))
    assert padded.key(request(2)) == padded.key(request(3)) != padded.key(request(3, rate=16))
    assert padded.join([request(1), request(2)])["ids"].tolist() == [[1, 0], [1, 1]]


@given(st.integers(20, 700), st.sampled_from(["median", "p95", "p99"]))
def test_a_trial_ends_only_once_it_is_sure_to_miss(count, name):
    ((_, most),) = Arrivals(1, ending_limits_ms={name: 5, "mean": 1}).most_late(count)

    def with_late(late):
        return statistic_of(np.array([0] * (count - late) + [5.001] * late), name)

    assert with_late(most) <= 5 < with_late(most + 1)
