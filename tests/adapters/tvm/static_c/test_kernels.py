import numpy as np
import pytest

from shapebench.backend import Unsupported
from shapebench_tvm.static_c.backend import COptions

C = COptions()
NETWORK = """c = Conv<pads=[1, 1, 1, 1]>(x, w)  g = Gelu(c)  p = MaxPool<kernel_shape=[2, 2]>(g)
    m = ReduceMean<keepdims=0>(p, axes)  n = LayerNormalization(m, gain)  s = Softplus(n)
    y = Softmax(s)  y2, y3 = TopK(y, two)  y4 = ArgMax<axis=1>(y)  y5 = Identity(y)"""
WEIGHTS = {"w": (19, 3, 3, 3), "axes": [2, 3], "gain": (19,), "two": [2]}


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_network_at_any_batch_up_to_its_bound(build, lanes):
    built = build(NETWORK, WEIGHTS, options=COptions(lanes=lanes), x=("n", 3, 6, 5))
    built.agrees({"n": 1}, {"n": 12}, {"n": 5})
    with pytest.raises(ValueError, match="size_n must be from 1 to 12"):
        built.load().run(built.feeds(n=13))


@pytest.mark.parametrize("flags", [(False, False), (True, False), (True, True)])
def test_nested_branches_keep_what_they_read_intact(build, flags):
    nodes = """e = Exp(x)  f = MatMul(e, w)  a, b = If(outer) <
        then_branch = yes () => (float[5, 9] t, float[5, 9] u) { t = MatMul(f, w)  u = If(inner) <
            then_branch = yes2 () => (float[5, 9] r) { r = Identity(e) },
            else_branch = no2 () => (float[5, 9] s) { h = MatMul(t, w)  s = MatMul(h, w) }> },
        else_branch = no () => (float[5, 9] p, float[5, 9] q) { p = Neg(f)  q = Identity(p) }>
        g = MatMul(a, w)  y = Sum(g, b, e)  y2 = Identity(b)"""
    outer, inner = map(np.array, flags)
    build(nodes, {"w": (9, 9)}, options=C, x=(5, 9), outer=outer, inner=inner).agrees()


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        ("d = DequantizeLinear<axis=1>(w, scales)  y = MatMul(x, d)", (3, 64)),
        ("y = MatMulInteger(x, u, , zero)", np.arange(192, dtype=np.uint8).reshape(3, 64)),
    ],
)
def test_a_weight_of_eight_bits_takes_one_byte(build, nodes, x):
    w = np.random.default_rng(0).integers(-128, 128, (64, 48), np.int8)
    constants = {"w": w, "scales": (48,), "u": w.view(np.uint8), "zero": np.uint8(77)}
    built = build(nodes, constants, options=C, x=x).agrees()
    assert w.size <= int(built.notes.facts["weight_bytes"]) < 1.1 * w.size


def test_scales_along_the_depth_are_not_taken_out_of_the_sum(build):
    w = np.random.default_rng(0).integers(-128, 128, (16, 16), np.int8)
    nodes = "d = DequantizeLinear<axis=0>(w, scales)  y = MatMul(x, d)"
    build(nodes, {"w": w, "scales": (16,)}, options=C, x=(3, 16)).agrees()


def test_a_bad_index_is_a_status(build):
    built = build("y = Gather(w, i)", {"w": (4, 3)}, options=C, i=np.array([1, -4])).agrees()
    with pytest.raises(ValueError, match="Gather 'gather0' got an index outside -4 to 3"):
        built.load().run({"i": np.array([1, 4])})


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ("y = Hardmax(x)", "no C for Hardmax"),
        ('y = Einsum<equation="ii->i">(x)', "Einsum 'einsum0'"),
        ("h = Cast<to=10>(x)  y = Cast<to=1>(h)", "float16"),
    ],
)
def test_what_it_cannot_take_is_named(build, nodes, said):
    with pytest.raises(Unsupported, match=said):
        build(nodes, options=C, x=(3, 3))


@pytest.mark.parametrize("batch", [2, "n"])
@pytest.mark.parametrize(
    ("w", "attributes"),
    [
        ((19, 1, 5, 5), "group=19, pads=[2, 2, 2, 2]"),
        ((38, 1, 3, 3), "group=19, pads=[2, 0, 3, 1], strides=[2, 1], dilations=[2, 1]"),
        ((11, 19, 3, 2), "pads=[1, 1, 2, 0], strides=[1, 2]"),
    ],
)
def test_a_small_image_is_not_stored_with_its_padding(build, batch, w, attributes):
    nodes = f"a = Conv(x, first)  y = Conv<{attributes}>(a, w)"
    built = build(nodes, {"first": (19, 3, 1, 1), "w": w}, options=C, x=(batch, 3, 2, 13))
    built.agrees({"n": 1}, {"n": 12})
    images = 12 if batch == "n" else batch
    two_at_once = 2 * max(19, w[0]) * images * 2 * 13 * 4
    assert int(built.notes.facts["arena_bytes"]) <= two_at_once + 32
