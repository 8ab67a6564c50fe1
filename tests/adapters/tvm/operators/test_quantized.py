import numpy as np
import pytest


def full_range(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(len(shape)).integers(limits.min, limits.max, shape, dtype, True)


# On x86, these take the dot products of bytes (if the host has them), of pairs, and neither.
@pytest.mark.parametrize(("cpu", "columns"), [(None, 37), ("x86-64", 37), (None, 3)])
@pytest.mark.parametrize(("left", "right"), [("uint8", "int8"), ("int8", "uint8")])
def test_integer_products_are_exact(build, cpu, columns, left, right):
    a, w = full_range(left, 2, 7, 131), full_range(right, 131, columns)
    p, q = np.array(100, left), full_range(right, columns)
    nodes = "y = MatMulInteger(a, w, p, q)  y2 = MatMulInteger(a, w)  y3 = MatMulInteger(a, b, p)"
    built = build(nodes, {"w": w, "q": q}, options={"cpu": cpu}, a=a, p=p, b=w)
    a, w = a.astype(np.int32), w.astype(np.int32)
    # ONNX Runtime's own products saturate on some CPUs.
    wanted = [(a - p) @ (w - q), a @ w, (a - p) @ w]
    for got, want in zip(built.load().run(built.feeds()), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


def test_dynamic_quantization_at_any_length(build):
    nodes = "y, yscale, yzero = DynamicQuantizeLinear(x)  yproduct = MatMulInteger(y, w, yzero)"
    built = build(nodes, {"w": full_range("int8", 13, 19) // 2}, x=("n", 13))
    built.agrees({"n": 1}, {"n": 29}, tolerance=1e-7)


def test_quantizing_and_back(build):
    nodes = """y = QuantizeLinear<axis=0>(x, scales, zeros)  y2 = QuantizeLinear(x, scale)
        y3 = DequantizeLinear<axis=0>(y, scales, zeros)  w = DequantizeLinear(bytes, scale)
        y4 = MatMul(x, w)"""
    constants = {"scales": [0.5, 0.01, 0.002], "zeros": np.array([0, -7, 100], np.int8)}
    build(
        nodes, constants | {"scale": 0.01, "bytes": full_range("int8", 37, 5)}, x=(3, 37)
    ).agrees()


@pytest.mark.parametrize("groups", [1, 3])
def test_integer_convolutions(build, groups):
    window = f"<group={groups}, pads=[1, 0, 2, 1]>"
    nodes = f"""y = ConvInteger{window}(x, w, zero, zero)
        y2 = QLinearConv{window}(x, fine, zero, w, fine, zero, coarse, zero, bias)"""
    constants = {"w": full_range("uint8", 21, 3 // groups, 3, 2), "zero": np.uint8(120)}
    constants |= {"fine": 0.03, "coarse": 0.7, "bias": np.arange(21, dtype=np.int32) * 99}
    build(nodes, constants, x=full_range("uint8", 2, 3, 5, 7)).agrees()


@pytest.mark.parametrize("greatest", [64, 65, 127])
def test_sums_of_two_products_never_saturate(build, greatest):
    a, b = np.full((5, 67), 255, np.uint8), np.full((67, 35), greatest, np.int8)
    b[:, ::2] *= -1
    (got,) = build("y = MatMulInteger(a, b)", {"b": b}, a=a).load().run({"a": a})
    np.testing.assert_array_equal(got, a.astype(int) @ b)
    # Older AVX-512 has the same instruction.
    options = {"target": "x86_64-linux-gnu", "cpu": "skylake-avx512"}
    build("y = MatMulInteger(a, b)", {"b": b}, options=options, a=a)


def test_types_that_are_spelt_out(build):
    nodes = "q = QuantizeLinear<precision=1>(x, s)  y = DequantizeLinear<output_dtype=1>(q, s)"
    build(nodes, {"s": 0.1}, opset=23, x=(19,)).agrees()
