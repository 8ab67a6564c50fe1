import pytest

from shapebench.backend import Unsupported

POOLS = [
    ((2, 3, 29), "kernel_shape=[4], strides=[3], pads=[1, 2]"),
    ((1, 19, 7, 11), "kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1, pads=[1, 0, 1, 1]"),
    ((1, 1, 5, 3, 7), 'kernel_shape=[2, 2, 3], strides=[2, 1, 2], auto_pad="SAME_UPPER"'),
    ((1, 17, 11, 7), "kernel_shape=[2, 3], dilations=[3, 2]"),
    (("n", 5, "h", "w"), "kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, pads=[1, 1, 1, 1]"),
]


@pytest.mark.parametrize(("x", "window"), POOLS)
def test_pools(build, x, window):
    nodes = f"""y0 = MaxPool<{window}>(x)  y1 = AveragePool<{window}>(x)
        y2 = AveragePool<{window}, count_include_pad=1>(x)
        y3 = GlobalAveragePool(y0)  y4 = GlobalMaxPool(x)"""
    build(nodes, x=x).agrees({"n": 1, "h": 1, "w": 2}, {"n": 2, "h": 12, "w": 7})


def test_the_indices_of_a_max_pool_are_declined(build):
    with pytest.raises(Unsupported, match="MaxPool 'maxpool0' has its output 1 in use"):
        build("y, yi = MaxPool<kernel_shape=[2]>(x)", x=(1, 1, 4))
