import numpy as np
import pytest

from shapebench.backend import Resources

SHAPES = [
    ((1, 1), (1, 1)),
    ((1, 7), (7, 131)),
    ((29, 3), (3, 1)),
    ((2, 13, 31), (31, 67)),
    ((3, 1, 7, 5), (2, 5, 19)),
    ((11,), (2, 11, 3)),
    ((2, 3, 11), (11,)),
    ((0, 4), (4, 3)),
]


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_with_weights_and_with_an_input(build, a, b):
    build("y = MatMul(a, w)  y2 = MatMul(a, b)", {"w": b}, a=a, b=b).agrees()


def test_gemm(build):
    nodes = """y = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(a, w, c)
        y2 = Gemm<transA=1, alpha=3.0>(a, a)"""
    build(nodes, {"w": (37, 5), "c": (11, 1)}, a=(5, 11)).agrees()


@pytest.mark.parametrize("threads", [1, 2])
def test_attention_at_any_length(build, threads):
    nodes = """keys = Transpose<perm=[0, 2, 3, 1]>(x)  heads = Transpose<perm=[0, 2, 1, 3]>(x)
        scores = MatMul(heads, keys)  shares = Softmax(scores)  mixed = MatMul(shares, heads)
        back = Transpose<perm=[0, 2, 1, 3]>(mixed)  joined = Reshape(back, shape)
        y = MatMul(joined, w)"""
    constants = {"shape": [0, 0, -1], "w": (60, 23)}
    built = build(nodes, constants, resources=Resources(threads), x=("b", "n", 3, 20))
    built.agrees(*({"b": b, "n": n} for b, n in [(1, 1), (2, 7), (1, 16), (3, 67), (1, 300)]))


def test_large_weights_are_streamed_past_blocks_of_rows(build):
    build("y = MatMul(x, w)", {"w": (331, 509)}, resources=Resources(2), x=(283, 331)).agrees()


def test_large_weights_with_any_number_of_rows(build):
    built = build("y = MatMul(x, w)", {"w": (131, 149)}, x=("n", 131))
    built.agrees(*({"n": n} for n in (0, 1, 2, 3, 7, 8, 13, 263)))


def test_einsum(build):
    nodes = """y = Einsum<equation="bqhd,bkhd->bhqk">(a, b)
        y2 = Einsum<equation="bqhd,hd->qb">(a, w)"""
    built = build(nodes, {"w": (3, 5)}, a=(2, 7, 3, 5), b=(2, 17, 3, 5)).agrees()
    assert "fallbacks" not in built.notes.facts


def test_other_types(build):
    a = np.arange(-30, 33).reshape(9, 7)
    nodes = "y = MatMul(a, b)  y2 = MatMul(c, d)"
    build(nodes, a=a, b=a.T.copy(), c=a / 7, d=a.T.copy() / 3).agrees(tolerance=1e-14)
