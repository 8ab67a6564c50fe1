"""Sizes: where ONNX's rules are wrong or missing, what depends on values, and what cannot run."""

import numpy as np
import pytest

from graphs import fixed, noise, parse, run
from shapebench.errors import Error

END = 2**63 - 1


def measured(nodes, shape, opset=17, **weights):
    """`nodes` make `t`, whose shape the model also returns: a wrong one is then a wrong value."""
    text = f"""g (float[] x) => (float[] y, int64[?] dims) {{
        {nodes}  dims = Shape(t)  y = Cast<to = 1>(t) }}"""
    arrays = {name: np.asarray(value) for name, value in weights.items()}
    return fixed(parse(text, opset, **arrays), {"x": shape})


POOL = "kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1"
DILATED = 'kernel_shape = [2, 3], strides = [1, 2], dilations = [2, 1], auto_pad = "SAME_UPPER"'


@pytest.mark.parametrize(
    ("opset", "nodes", "shape", "weights", "wanted"),
    [
        (12, f"t = MaxPool<{POOL}>(x)", (1, 1, 5), {}, [1, 1, 3]),
        (12, f"u, t = MaxPool<{POOL}>(x)", (1, 1, 5), {}, [1, 1, 3]),
        (11, f"t = AveragePool<{POOL}, count_include_pad = 1>(x)", (1, 1, 5), {}, [1, 1, 3]),
        (18, f"t = LpPool<{POOL}>(x)", (1, 1, 5), {}, [1, 1, 3]),
        (22, f"t = MaxPool<{POOL}>(x)", (1, 1, 5), {}, [1, 1, 3]),
        (17, f"t = MaxPool<{DILATED}>(x)", (1, 1, 6, 3), {}, [1, 1, 5, 2]),
        (17, "t = Resize(x, , by)", (10,), {"by": np.float32([0.7])}, [7]),
        (10, "t = Resize(x, by)", (10,), {"by": np.float32([0.7])}, [7]),
        (17, "t = Slice(x, m, end, m, m)", (4,), {"m": [-1], "end": [END]}, [4]),
        (17, "t = Squeeze(x, none)", (1, 3, 1), {"none": np.int64([])}, [3]),
        (12, "t = GreaterOrEqual(x, w)", (3, 1), {"w": noise(4)}, [3, 4]),
        (9, "t = Compress<axis = 0>(x, c)", (3, 2), {"c": [True, False, True]}, [2, 2]),
        (13, "t = MeanVarianceNormalization(x)", (2, 2, 3, 3), {}, [2, 2, 3, 3]),
        (18, "a, b, t = Split<num_outputs = 3>(x)", (7,), {}, [1]),
        (17, "t = Reshape<allowzero = 1>(x, to)", (3, 0), {"to": [0, 5]}, [0, 5]),
        (17, "t = Concat<axis = 1>(x, w)", (2, 0), {"w": noise(2, 3)}, [2, 3]),
        (17, 't = Einsum<equation = "...ij,j">(x, w)', (2, 3, 4), {"w": noise(4)}, [2, 3]),
        (17, "t = com.microsoft.FusedMatMul<transA = 1>(x, w)", (3, 2), {"w": noise(3, 5)}, [2, 5]),
        (17, "t = com.microsoft.QuickGelu(x)", (3, 2), {}, [3, 2]),
        (17, "t = com.microsoft.Inverse(x)", (3, 3), {}, [3, 3]),
        (
            17,
            "t = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x)",
            (1, 3, 8),
            {},
            [1, 3, 8],
        ),
        (
            17,
            "a, , , t = com.microsoft.SkipLayerNormalization(x, x, w)",
            (1, 3, 4),
            {"w": noise(4)},
            [1, 3, 4],
        ),
        (
            17,
            't = com.microsoft.FusedConv<activation = "Relu", strides = [2, 2]>(x, w)',
            (1, 2, 7, 7),
            {"w": noise(3, 2, 3, 3)},
            [1, 3, 3, 3],
        ),
    ],
)
def test_sizes_are_those_of_a_real_run(opset, nodes, shape, weights, wanted):
    result = measured(nodes, shape, opset, **weights).check()
    assert (result.report.status, result.shape("y")) == ("static", wanted)
    assert "Shape" not in result.operators


@pytest.mark.parametrize(
    ("nodes", "weights", "wanted"),
    [
        ("[cause] t = NonZero(x)", {}, [1, None]),
        ("[cause] t = Unique(x)", {}, [None]),
        ("c = Greater(x, low)  [cause] t = Compress(x, c)", {"low": np.float32(-9)}, [None]),
        ("k = ArgMax(x)  [cause] t, where = TopK(x, k)", {}, [None]),
        ("k = ArgMax(x)  [cause] t = Slice(x, zero, k)", {"zero": [0]}, [None]),
        ("k = ArgMax(x)  [cause] t = Tile(x, k)", {}, [None]),
        ("k = ArgMax(x)  [cause] t = ConstantOfShape(k)", {}, [None]),
        ("k = ArgMax<keepdims = 0>(x)  [cause] t = Range(a, k, b)", {"a": 0, "b": 1}, [None]),
        (
            "s = Reshape(x, to)  [cause] t = NonMaxSuppression(boxes, s, most, half, half)",
            {"to": [1, 1, 6], "boxes": noise(1, 6, 4), "most": [3], "half": np.float32([0.5])},
            [None, 3],
        ),
    ],
)
def test_a_size_that_depends_on_values_is_left_open_and_its_node_named(nodes, weights, wanted):
    result = measured(nodes, (6,), **weights)
    result.check(x=[0, 1, 2, 3, 4, 5]).check(x=[-10, 3, 0, 0, 0, 0])
    assert result.report.status == "partial"
    assert [blocker.split()[1] for blocker in result.report.blockers] == ["'cause'"]
    assert [size if isinstance(size, int) else None for size in result.shape("y")] == wanted


def test_a_random_size_is_left_open():
    result = measured("coin = Bernoulli(p)  t = NonZero(coin)", (1,), p=np.ones(4, np.float32))
    assert result.report.status == "partial"


def test_what_is_known_beside_an_open_size_is_still_folded():
    model = parse("""g (float[n, 3] x) => (int64[1] rank, float[?, 2] y) {
        places = NonZero(x)  rank = Shape<end = 1>(places)
        turned = Transpose(places)  y = Cast<to = 1>(turned) }""")
    assert "Shape" not in fixed(model, {"x": (2, 3)}).check().operators


def test_strict_refuses_a_partial_result():
    model = parse("g (float[n] x) => (int64[1, ?] y) { [hits] y = NonZero(x) }")
    with pytest.raises(Error, match="NonZero 'hits'"):
        fixed(model, {"x": (3,)}, strict=True)


@pytest.mark.parametrize(
    ("node", "weights", "sizes"),
    [
        ("Reshape(x, w)", [1, 2, 3], r"\[1, 2, 13\] into \[1, 2, 3\]"),
        ("Reshape(x, w)", [4, -1], r"\[1, 2, 13\] into \[4, -1\]"),
        ("Add(x, w)", noise(12), r"\[1, 2, 13\] with \[12\]"),
        ("MatMul(x, w)", noise(12, 2), r"\[1, 2, 13\] by \[12, 2\]"),
        ("Concat<axis = 0>(x, w)", noise(1, 2, 12), "13"),
        ("Gather<axis = 2>(x, w)", [13], "index 13"),
        ("Conv(x, w)", noise(1, 3, 2), "3 channels"),
        ("Conv(x, w)", noise(1, 2, 15), r"\[15\] into \[1, 2, 13\]"),
        ("Squeeze(x, w)", [2], "13"),
        ("Expand(x, w)", [1, 2, 5], r"13\] with \[1, 2, 5\]"),
        ("TopK(x, w)", [14], "13"),
    ],
)
def test_a_shape_that_cannot_run_is_refused_with_the_node_and_the_sizes(node, weights, sizes):
    outputs = "t, where" if node.startswith("TopK") else "t"
    with pytest.raises(Error, match=rf"cannot run at x=1x2x13\n.* 'misfit' .*{sizes}"):
        measured(f"[misfit] {outputs} = {node}", (1, 2, 13), w=weights)


def test_a_window_that_overhangs_a_kept_dimension_is_not_taken_for_a_division():
    nodes = """n = Shape<start = 2>(x)  half = Div(n, two)
        pooled = MaxPool<kernel_shape = [2], strides = [2]>(x)  m = Shape<start = 2>(pooled)
        t = Concat<axis = 0>(half, m)"""
    measured(nodes, (1, 1, "n"), two=[2]).check(sizes={"n": 1}).check(sizes={"n": 5})


def test_a_reshape_that_fits_no_size_of_a_kept_dimension_is_refused():
    with pytest.raises(Error, match="cannot reshape"):
        measured("t = Reshape(x, w)", ("n",), w=[0, 2, -1])


HEADS = """g (float[batch, seq, 6] x) => (float[batch, 2, seq, 3] y)
    <int64[2] heads = {2, 3}, int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}> {
    dims = Shape(x)  length = Gather(dims, one)  steps = Range(zero, length, one)
    real = Cast<to = 1>(steps)  offset = Unsqueeze(real, last)  placed = Add(x, offset)
    lead = Shape<end = 2>(placed)  target = Concat<axis = 0>(lead, heads)
    split = Reshape(placed, target)  y = Transpose<perm = [0, 2, 1, 3]>(split) }"""


def test_a_kept_dimension_stays_open_and_the_rest_is_simplified():
    result = fixed(parse(HEADS), {"x": ("batch", 4, 6)})
    assert (result.report.status, result.shape("y")) == ("symbolic", ["batch", 2, 4, 3])
    assert result.operators == {"Add": 1, "Reshape": 1, "Transpose": 1}
    for batch in (0, 1, 7):
        result.check(sizes={"batch": batch})


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Squeeze(x)",
        "t = Slice(x, zero, two)",
        "t = Slice(x, back, far)",
        "t = Expand(x, column)",
        "t = Concat<axis = 0>(x, x)",
        "n = Shape<end = 1>(x)  half = Div(n, two)  t = Slice(x, zero, half)",
        "n = Shape<end = 1>(x)  narrow = Cast<to = 3>(n)  t = Mul(narrow, narrow)",
        """n = Shape<end = 1>(x)  few = Less(n, two)
           t = If(few) <then_branch = a () => (float[] p) { p = Neg(x) },
                        else_branch = b () => (float[] q) { q = Transpose(x) }>""",
    ],
)
def test_nothing_is_assumed_of_a_kept_dimension(nodes):
    weights = {"zero": [0], "two": [2], "back": [-2], "far": [100], "column": [1, 1]}
    result = measured(nodes, ("n", 3), **weights)
    for n in (1, 2, 3, 200):
        result.check(sizes={"n": n})


@pytest.mark.parametrize("length", [64, "n"])
def test_a_signal_without_its_last_axis_is_taken_as_the_runtime_takes_it(length):
    text = """g (float[1, n] x) => (float[] y) <int64 step = {4}, int64 size = {16}> {
        flat = Constant <value_ints = [1, -1]> ()
        s = Reshape(x, flat)  y = STFT(s, step, w, size) }"""
    result = fixed(parse(text, w=np.hanning(16).astype(np.float32)), {"x": (1, length)})
    spectrum = run(result.model, {"x": (x := noise(1, 64))})["y"]
    right = np.fft.rfft(x[0, 4:20] * np.hanning(16))
    np.testing.assert_allclose(spectrum[0, 1] @ [1, 1j], right, atol=1e-4)


def behind_a_plugin(declared="float[n, 8] p"):
    text = f"""g (float[n, 4] x) => (float[n, 2, 4] y) <{declared}, int64[3] to = {{0, 2, -1}}> {{
        p = local.Plugin(x)  y = Reshape(p, to) }}"""
    return parse(text)


@pytest.mark.parametrize("n", [3, "n"])
@pytest.mark.parametrize("declared", ["float[n, 8] p", "float[?, ?] p"])
def test_sizes_that_are_declared_behind_a_custom_operator_stay(declared, n):
    assert fixed(behind_a_plugin(declared), {"x": (n, 4)}).shape("y") == [n, 2, 4]


def test_they_do_not_once_a_fixed_size_has_changed():
    result = fixed(behind_a_plugin(), {"x": (3, 6)})
    assert (result.report.status, result.shape("y")[2] == 4) == ("partial", False)
