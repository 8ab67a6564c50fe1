import numpy as np
import pytest


@pytest.mark.parametrize("x", [(1, 6, 1), (2, 6, 37), ("n", 6, 5)])
def test_norms(build, x):
    nodes = """y0, ymean, yinverse = LayerNormalization(x, last, last)
        y1 = LayerNormalization<axis=1, epsilon=0.1>(x, both)
        y2 = InstanceNormalization(x, scale, bias)
        y3 = GroupNormalization<num_groups=2>(x, scale, bias)
        y4 = BatchNormalization(x, scale, bias, bias, variance)
        y5 = LpNormalization<axis=1>(x)  y6 = RMSNormalization(x, last)"""
    constants = {"last": x[-1:], "both": x[1:], "scale": (6,), "bias": (6,), "variance": [0.5] * 6}
    build(nodes, constants, opset=23, x=x).agrees({"n": 1}, {"n": 3}, tolerance=1e-4)


def test_a_large_mean_does_not_swamp_the_variance(build):
    x = np.random.default_rng(0).standard_normal((2, 131)).astype(np.float32) + 1000
    built = build("y = LayerNormalization(x, one)", {"one": [1.0] * 131}, x=x)
    centred = x - x.mean(1, np.float64, keepdims=True)
    (y,) = built.load().run({"x": x})
    np.testing.assert_allclose(y, centred / centred.std(1, keepdims=True), atol=1e-3)
