import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapebench.deploy.routing import Padding
from shapebench.inputs.signature import InputShapes
from shapebench.search.bundles.costs import ShapeCost, buckets

PADDING = Padding("seq", "right", {"x": (1,)}, {"x": 0}, {})


def point(length, batch=1):
    return InputShapes({"x": (batch, length)}, {"batch": batch, "seq": length})


def spans(counts, ratio, most, edges=()):
    """A request takes 1 ms and 1 more for each token."""
    demands = [ShapeCost(point(n, b), c, np.array([1.0 + n])) for (b, n), c in counts.items()]
    wishes = buckets(demands, PADDING, lambda p, n: point(n, p.sizes["batch"]), ratio, most, edges)
    return [(w.point.sizes["batch"], w.point.sizes["seq"], w.most_padding) for w in wishes]


@given(
    st.dictionaries(st.integers(1, 30), st.integers(1, 50), min_size=1, max_size=7),
    st.sampled_from([0.33, 0.61, 0.93]),
    st.integers(1, 3),
)
def test_no_other_edges_give_a_lower_expected_latency(counts, ratio, most):
    def with_edges(edges):
        times = {n: min([1 + n] + [ratio * (1 + e) for e in edges if e >= n]) for n in counts}
        return sum(counts[n] * times[n] for n in counts)

    found = spans({(1, n): count for n, count in counts.items()}, ratio, most)
    served = {
        n: ratio * (1 + edge) for _, edge, reach in found for n in range(edge - reach, edge + 1)
    }
    best = min(map(with_edges, itertools.combinations(counts, min(most, len(counts)))))
    assert len(found) <= most
    assert sum(count * served.get(n, 1 + n) for n, count in counts.items()) == pytest.approx(best)


def test_clones_go_to_the_batch_sizes_where_they_save_most():
    assert spans({(1, 10): 1, (2, 10): 9, (2, 30): 9}, 0.5, 2) == [(2, 10, 9), (2, 30, 19)]


def test_the_users_edges_take_only_lengths_that_gain():
    assert spans({(1, 3): 5, (1, 28): 5, (1, 70): 5}, 0.8, 4, edges=[32, 64]) == [(1, 32, 28)]
