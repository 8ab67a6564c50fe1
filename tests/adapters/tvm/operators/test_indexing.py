import numpy as np
import pytest

from shapebench.backend import Resources


def test_gathers(build):
    nodes = """y0 = Gather(x, i)  y1 = Gather<axis=2>(x, i)  y2 = Gather<axis=1>(x, last)
        y3 = Gather<axis=1>(x, some)  y4 = GatherElements<axis=2>(x, j)  y5 = GatherND(x, k)"""
    random = np.random.default_rng(0)
    i, j, k = (random.integers(-3, 3, shape) for shape in [(2, 17), (2, 3, 19), (7, 2)])
    built = build(
        nodes, {"last": -1, "some": [2, -1]}, x=(3, "n", 19), i=i.astype("int32"), j=j, k=k
    )
    built.agrees({"n": 3}, {"n": 5})


@pytest.mark.parametrize("threads", [1, 2])
def test_a_bad_index_is_an_error_and_the_session_lives_on(build, threads):
    ids = np.zeros(512, np.int64)
    built = build("y = Gather(w, ids)", {"w": (5, 512)}, resources=Resources(threads), ids=ids)
    session = built.load()
    for bad in (5, -6, 2**40):
        with pytest.raises(IndexError, match="Gather 'gather0' got an index outside -5 to 4"):
            session.run({"ids": np.append(ids[1:], bad)})
    np.testing.assert_array_equal(session.run({"ids": ids})[0], built.expected({"ids": ids})[0])


def test_a_scatter_writes_nowhere_else(build):
    nodes = 't = Transpose(x)  y = ScatterND<reduction="add">(t, where, what)'
    built = build(nodes, x=(19, "n"), where=np.array([[1], [-2], [1]]), what=(3, 19))
    built.agrees({"n": 2}, {"n": 9})
    with pytest.raises(IndexError, match="ScatterND 'scatternd1' got an index outside"):
        built.load().run(built.feeds(n=1))
