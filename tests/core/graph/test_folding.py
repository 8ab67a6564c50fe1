"""Folding is exact, leaves draws and quantized weights alone, and does not bloat the file."""

import numpy as np
import pytest
from onnx import helper

from graphs import fixed, noise, parse, run
from shapebench.graph.shapes.kernels import COMPUTING

BIG = 2**53 + 1


def folded(expression, kind, opset=17, **operands):
    arrays = {name: np.asarray(value) for name, value in operands.items()}
    result = fixed(parse(f"g () => ({kind}[] y) {{ y = {expression} }}", opset, **arrays))
    assert not result.operators
    return run(result.model, {})["y"]


@pytest.mark.parametrize(
    ("expression", "a", "b", "wanted"),
    [
        ("Div(a, b)", [-7, 7, -7, 3 * BIG], [2, -2, -2, 3], [-3, -3, 3, BIG]),
        ("Mod(a, b)", [-7, 7, BIG], [3, -3, 2], [2, -2, 1]),
        ("Mod<fmod = 1>(a, b)", [-7, 7], [3, -3], [-1, 1]),
        ("Add(a, b)", [BIG], [2], [BIG + 2]),
        ("Cast<to = 7>(a)", np.float32([-1.9, 1.9, -0.2]), 0, [-1, 1, 0]),
        ("Range(a, b, b)", 10, -3, [10, 7, 4, 1, -2]),
        ("Gather(a, b)", [5, 6, 7], [-1, 0], [7, 5]),
        ("ArgMax<select_last_index = 1>(a)", [4, 9, 9], 0, [2]),
        ("Pow(a, b)", [-2, 3], [3, 2], [-8, 9]),
    ],
)
def test_integers_fold_exactly(expression, a, b, wanted):
    assert folded(expression, "int64", a=a, b=b).tolist() == wanted


TYPES = "bool int8 uint8 int32 uint32 int64 uint64 float16 float32 float64"


def extremes(name):
    dtype = np.dtype(name)
    if dtype.kind == "f":
        limits, more = np.finfo(dtype), [-0.0, 0.0, 0.5, -2.5, np.inf, -np.inf, np.nan]
    elif dtype.kind == "b":
        return np.array([False, True])
    else:
        limits, more = np.iinfo(dtype), [-1, -7] * (dtype.kind == "i")
    return np.array([1, 2, 3, 100, limits.min + 1, limits.max, *more], dtype)


@pytest.mark.parametrize("operator", [*sorted(set(COMPUTING) - {"Range", "Where"}), "Pow", "Cast"])
def test_our_kernels_agree_with_a_real_run_on_extreme_values(operator):
    kinds = [helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in TYPES.split()]
    calls = {"Cast": [f"<to = {kind}>(a)" for kind in kinds], "Mod": ["(a, b)", "<fmod = 1>(a, b)"]}
    compared = 0
    for name in TYPES.split():
        for call in calls.get(operator, ["(a)", "(a, b)"]):
            operands = {"a": extremes(name)[:, None], "b": extremes(name)}
            model = parse(f"g () => (y) {{ y = {operator}{call} }}", **operands)
            try:
                wanted = run(model, {})["y"]
            except Exception:  # The operator does not take these.
                continue
            found = run(fixed(model).model, {})["y"]
            np.testing.assert_array_equal(found, wanted, f"{name} {call}", strict=True)
            compared += 1
    assert compared


def test_narrow_integers_wrap_around():
    assert folded("Add(a, b)", "uint8", a=np.uint8(250), b=np.uint8(7)) == 1
    assert folded("Cast<to = 3>(a)", "int8", a=280) == 24


def test_floats_fold_in_their_own_precision():
    assert folded("Add(a, b)", "float", a=np.float32(2**24), b=np.float32(1)) == 2**24
    assert folded("Round(a)", "float", a=np.float32([0.5, 1.5, -2.5])).tolist() == [0, 2, -2]


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_folds_as_the_opset_has_it(opset, share):
    found = folded("Softmax(a)", "float", opset, a=np.zeros((2, 3, 4), np.float32))
    np.testing.assert_allclose(found, share, 1e-6)


@pytest.mark.parametrize(
    ("opset", "expression"),
    [
        (6, "Clip<min = -0.5, max = 0.5>(a)"),
        (9, "Slice<starts = [1], ends = [-1], axes = [2]>(a)"),
        (10, "Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(a)"),
        (11, "Unsqueeze<axes = [3, 0]>(a)"),
        (11, "LogSoftmax<axis = 2>(a)"),
        (11, "ReduceSum<axes = [-1], keepdims = 0>(a)"),
        (7, 'Upsample<scales = [1.0, 1.0, 2.0, 2.0], mode = "linear">(a)'),
        (18, "ReduceMean<noop_with_empty_axes = 1>(a)"),
    ],
)
def test_attributes_of_other_opsets_are_followed(opset, expression):
    model = parse(f"g () => (float[] y) {{ y = {expression} }}", opset, a=noise(1, 2, 3, 4))
    assert not fixed(model).check().operators


def test_a_reverse_slice_that_starts_before_the_axis_takes_its_first_element():
    operands = {"a": [1, 2, 3], "start": [-9], "end": [-99], "axis": [0], "step": [-1]}
    assert folded("Slice(a, start, end, axis, step)", "int64", **operands).tolist() == [1]


def test_a_division_by_zero_that_never_runs_stays_and_harms_nothing():
    model = parse("""g (int64[n] x, bool flag) => (int64[n] y) <int64 a = {1}, int64 b = {0}> {
        y = If(flag) <then_branch = t () => (int64[?] p) { q = Div(a, b)  p = Add(x, q) },
                      else_branch = e () => (int64[?] r) { r = Neg(x) }> }""")
    assert fixed(model, {"x": (2,)}).operators["Div"] == 1


def test_a_huge_integer_power_is_not_folded_inexactly():
    model = parse("g () => (int64 y) <int64 a = {3}, int64 b = {39}> { y = Pow(a, b) }")
    result = fixed(model)
    assert result.operators == {"Pow": 1} or run(result.model, {})["y"] == 3**39


@pytest.mark.parametrize(
    "draw",
    [
        "RandomNormal<shape = [64]>()",
        "RandomUniformLike(half)",
        "Bernoulli(half)",
        "Dropout(half, ratio, training)",
        "local.Draw(half)",
        """If(training) <then_branch = t () => (float[?] p) { p = RandomNormalLike(half) },
                         else_branch = e () => (float[?] q) { q = Neg(half) }>""",
    ],
)
def test_draws_are_neither_folded_nor_merged(draw):
    model = parse(
        f"""g (float[n] x) => (float[n] y) <float ratio = {{0.5}}, bool training = {{1}}> {{
            a = {draw}  b = {draw}  gap = Sub(a, b)  y = Add(x, gap) }}
        <domain: "local", opset_import: ["" : 17]> Draw (a) => (b) {{ b = RandomNormalLike(a) }}""",
        half=np.full(64, 0.5, np.float32),
    )
    result = fixed(model, {"x": (64,)})
    assert (result.report.status, result.shape("y")) == ("static", [64])
    assert len(result.model.graph.node) == 4


def int8(*shape):
    return (noise(*shape) * 30).clip(-127, 127).astype(np.int8)


@pytest.mark.parametrize(
    "nodes",
    [
        "w = DequantizeLinear(q, step)",
        "d = DequantizeLinear<axis = 0>(q, steps)  w = Transpose(d)",
        "w = com.microsoft.DequantizeLinear(q, step)",
        "real = Cast<to = 1>(q)  w = Mul(real, step)",
        "turned = Transpose(q)  real = CastLike(turned, x)  w = Mul(real, steps)",
    ],
)
def test_quantized_weights_stay_quantized(nodes):
    text = f"g (float[n, 64] x) => (float[n, 64] y) {{ {nodes}  y = MatMul(x, w) }}"
    model = parse(text, q=int8(64, 64), step=np.float32(0.1), steps=abs(noise(64)))
    assert fixed(model, {"x": (2, 64)}).check(1e-5).model.ByteSize() < 2 * 64 * 64


@pytest.mark.parametrize(
    "nodes",
    [
        "big = ConstantOfShape<value = float[1] {2}>(square)",
        "big = Expand(column, square)",
        "times = Concat<axis = 0>(one, size)  big = Tile(column, times)",
        "row = Transpose(column)  big = Add(column, row)",
        "row = Transpose(column)  big = MatMul(column, row)",
        "zeros = ConstantOfShape(square)  eye = EyeLike(zeros)  big = Trilu(eye)",
    ],
)
def test_a_large_constant_stays_unfolded_and_shapes_go_through_it(nodes):
    text = f"""g (float[n] x) => (float[?] y, int64[2] dims) <int64[1] one = {{1}}> {{
        size = Shape(x)  square = Concat<axis = 0>(size, size)  {nodes}
        y = MatMul(x, big)  dims = Shape(big) }}"""
    model = parse(text, column=noise(600, 1))
    result = fixed(model, {"x": (600,)}).check()
    assert result.model.ByteSize() < 20_000
    assert (result.report.status, result.operators["Shape"]) == ("static", 0)
    assert fixed(model, {"x": (600,)}, fold_limit=2**21).operators == {"MatMul": 1}


def test_a_constant_beyond_all_memory_is_never_computed():
    model = parse("""g (float[n] x) => (float y) {
        size = Shape(x)  cube = Concat<axis = 0>(size, size, size)
        big = ConstantOfShape(cube)  y = ReduceSum<keepdims = 0>(big) }""")
    assert fixed(model, {"x": (20_000,)}).operators == {"ConstantOfShape": 1, "ReduceSum": 1}


def test_a_large_constant_of_unforeseen_size_is_not_stored():
    model = parse("""g (float[n] x) => (int64[] y) {
        size = Shape(x)  ones = ConstantOfShape<value = float[1] {1}>(size)  y = NonZero(ones) }""")
    result = fixed(model, {"x": (200_000,)}).check()
    assert (result.report.status, result.shape("y")) == ("static", [1, 200_000])
    assert result.model.ByteSize() < 2**20


def test_a_small_corner_of_a_large_constant_is_folded():
    model = parse("""g (float[n, n] x) => (float[n, n] y)
        <int64[2] most = {1024, 1024}, int64[2] start = {0, 0}> {
        ones = ConstantOfShape<value = float[1] {1}>(most)  mask = Trilu(ones)
        dims = Shape(x)  corner = Slice(mask, start, dims)  y = Mul(x, corner) }""")
    assert fixed(model, {"x": (4, 4)}).check().operators == {"Mul": 1}


@pytest.mark.parametrize(("second", "left"), [("Neg(h)", 0), ("MatMul(h, w)", 1)])
def test_a_weight_is_transposed_ahead_unless_that_makes_a_second_copy(second, left):
    text = f"""g (float[n, 600] x) => (float[n, 600] y) {{
        turned = Transpose(w)  h = MatMul(x, turned)  y = {second} }}"""
    result = fixed(parse(text, w=noise(600, 600)), {"x": (1, 600)}).check(1e-3)
    assert result.operators["Transpose"] == left


CONV = "g (float[n, 4, 5, 5] x) => (float[] y{}) {{ c = Conv<group = 2>(x, w)  y = {} }}"
NORMALIZED = "BatchNormalization<epsilon = 0.1>(c, gain, shift, shift, spread)"
WEIGHTS = {
    "w": noise(4, 2, 2, 2),
    "gain": noise(4),
    "shift": noise(4, seed=1),
    "spread": abs(noise(4, seed=2)),
    "by_channel": noise(4, 1, 1),
}


@pytest.mark.parametrize(
    ("more_outputs", "after", "fused"),
    [
        ("", NORMALIZED, True),
        ("", "Mul(by_channel, c)", True),
        ("", "Add(c, by_channel)", True),
        ("", "Mul(c, gain)", False),  # Four values, but along the width.
        (", float[] c", NORMALIZED, False),
    ],
)
def test_only_what_acts_by_channel_goes_into_a_conv(more_outputs, after, fused):
    model, shapes = parse(CONV.format(more_outputs, after), **WEIGHTS), {"x": (2, 4, 5, 5)}
    result = fixed(model, shapes).check(1e-5)
    assert (result.operators.total(), result.report.changed_rounding) == (2 - fused, fused)
    assert fixed(model, shapes, rounding=False).check().operators.total() == 2
