import numpy as np
import pytest

SIZES = [{"n": 1}, {"n": 5}, {"n": 16}, {"n": 149}]


@pytest.mark.parametrize(
    ("x", "axes"),
    [((3, 131), [-1]), ((7, 3, 19), [0]), ((5, 3, 7), [0, 2]), ((1, 1), [0, 1]), (("n", "n"), [1])],
)
def test_reductions(build, x, axes):
    kinds = ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]
    nodes = [f"y{n} = Reduce{kind}<keepdims={n % 2}>(x, axes)" for n, kind in enumerate(kinds)]
    build(" ".join(nodes) + " yall = ReduceMean(x)", {"axes": axes}, x=x).agrees(*SIZES)


def test_integers_and_bools(build):
    nodes = "y = ReduceProd(x, axes)  y2 = ReduceMin(x)  y3 = ReduceMax(b, axes)"
    x = np.arange(-20, 37).reshape(19, 3)
    build(nodes, {"axes": [1]}, x=x, b=x % 7 == 0).agrees()


def test_positions_of_extremes_with_ties(build):
    nodes = """y0 = ArgMax<axis=1>(x)  y1 = ArgMin<axis=0, keepdims=0>(x)
        y2 = ArgMax<axis=-1, select_last_index=1>(x)"""
    build(nodes, x=np.random.default_rng(0).integers(0, 4, (7, 37)).astype(np.float32)).agrees()


def test_running_sums(build):
    nodes = "y = CumSum(x, last)  y2 = CumSum<exclusive=1, reverse=1>(x, first)"
    build(nodes, {"last": -1, "first": 0}, x=(3, "n")).agrees(*SIZES)


def test_a_nan_hides_no_extreme(build):
    x = np.tile(np.arange(40, 0, -1, dtype=np.float32), (41, 1))
    np.fill_diagonal(x, np.nan)
    x[40] = np.nan
    nodes = "y = ReduceMax(x, last)  y2 = ReduceMin(x, last)  y3 = ArgMax<axis=1>(x)"
    high, low, place = build(nodes, {"last": [1]}, x=x).load().run({"x": x})
    np.testing.assert_array_equal(high[:, 0], np.fmax.reduce(x, 1))
    np.testing.assert_array_equal(low[:, 0], np.fmin.reduce(x, 1))
    np.testing.assert_array_equal(place[:40, 0], np.nanargmax(x[:40], 1))


@pytest.mark.parametrize(("k", "attributes"), [(1, "axis=1"), (9, "largest=0"), (7, "axis=0")])
def test_the_top_values_with_ties(build, k, attributes):
    x = np.random.default_rng(0).integers(0, 20, (7, 137)).astype(np.float32)
    build(f"y, yi = TopK<{attributes}>(x, k)", {"k": [k]}, x=x).agrees()


def test_a_nan_displaces_no_top_value(build):
    x = np.float32([1, np.nan, 0, 9, np.nan, 7, 8])
    values, places = build("y, yi = TopK(x, k)", {"k": [3]}, x=x).load().run({"x": x})
    assert (values.tolist(), places.tolist()) == ([9, 8, 7], [3, 6, 5])
