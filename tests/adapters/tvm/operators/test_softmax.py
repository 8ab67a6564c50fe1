import numpy as np
import pytest


@pytest.mark.parametrize("x", [(1, 1, 1), (3, 7, 131), (2, 19, 3), (2, "n", "n")])
def test_along_each_axis(build, x):
    nodes = (
        "y0 = Softmax(x)  y1 = Softmax<axis=1>(x)  y2 = LogSoftmax<axis=0>(x)  y3 = LogSoftmax(x)"
    )
    build(nodes, x=x).agrees({"n": 1}, {"n": 15}, {"n": 17}, {"n": 64})


def test_older_opsets_span_the_trailing_axes(build):
    build("y = Softmax<axis=1>(x)", opset=11, x=(2, 3, 7)).agrees()


def test_huge_and_masked_scores(build):
    x = np.resize(np.array([1e30, -np.inf, -3.4e38, 5, 1e30], np.float32), (3, 23))
    build("y = Softmax(x)", x=x).agrees()
