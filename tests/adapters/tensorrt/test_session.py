"""Binding and buffers, on the double and, with `-m gpu`, on TensorRT itself."""

from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import direct
from shapebench_tensorrt import Options, TensorRt

OPEN = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
NONZERO = "g (float[300] x) => (int64[1, N] y) { y = NonZero(x) }"
RANGE = {"x": ((1,), (1000,))}


@pytest.fixture(params=["double", pytest.param("real", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "double":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def load(device, tmp_path):
    with ExitStack() as stack:

        def load(text, **job):
            session = direct.session(TensorRt(Options()), text, tmp_path, **job)
            stack.callback(session.close)
            return session

        yield load


def test_tensors_bind_by_name_and_come_back_in_the_graphs_order(load):
    session = load("""g (float[1] b, float[1] a) => (float[1] m, float[1] z, float[1] a, float[1] m)
        { z = Sub(a, b) m = Add(a, b) }""")
    outputs = session.run({"a": np.float32([5]), "b": np.float32([3])})
    assert [each.item() for each in outputs] == [8, 2, 5, 8]


def test_an_output_sized_by_values_grows_shrinks_and_may_be_empty(load):
    session = load(NONZERO)
    for count in (2, 300, 0, 7):
        x = (np.arange(300) < count).astype(np.float32)
        assert_array_equal(session.run({"x": x})[0], [np.arange(count)], strict=True)


def test_a_shape_tensor_stays_on_the_host_and_its_values_resize_the_output(load):
    text = "g (float[12] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"
    session, x = load(text, value_ranges={"shape": (2, 6)}), np.arange(12, dtype=np.float32)
    for shape in [(3, 4)] * 10 + [(6, 2)]:
        assert_array_equal(session.run({"x": x, "shape": np.array(shape)})[0], x.reshape(shape))
    with pytest.raises(RuntimeError, match="TensorRT cannot"):
        session.run({"x": x, "shape": np.array([12, 1])})


def test_a_shape_outside_the_range_is_refused_and_the_session_lives_on(load):
    session = load(OPEN, ranges=RANGE)
    assert session.run({"x": np.float32([4])})[0] == -4
    with pytest.raises(RuntimeError, match=r"cannot take 'x' at \[1001\]"):
        session.run({"x": np.ones(1001, np.float32)})
    assert session.run({"x": np.float32([5])})[0] == -5


def test_an_output_stays_readable_after_its_buffer_is_replaced_and_after_closing(load):
    session = load(OPEN, ranges=RANGE)
    (small,) = session.run({"x": np.float32([1, 2])})
    (large,) = session.run({"x": np.ones(500, np.float32)})
    session.close()
    assert small.tolist() == [-1, -2] and large.sum() == -500


@pytest.mark.parametrize("rows", ["64", "N"])
def test_a_profile_names_the_onnx_nodes_of_each_layer(device, tmp_path, rows):
    text = f"""g (float[{rows}, 64] x) => (float[64, 64] y) {{
        [turn] t = Transpose(x)  ["a/mul[0]"] m = MatMul(t, x)  [relu] y = Relu(m) }}"""
    feeds, ranges = {"x": np.ones((64, 64), np.float32)}, {"x": ((1, 64), (64, 64))}
    kernels = direct.profile(TensorRt(Options()), text, tmp_path, feeds, ranges=ranges)
    assert {"a/mul[0]", "relu"} <= {node for kernel in kernels for node in kernel.nodes}
    assert sum(kernel.ms for kernel in kernels) > 0
    if device == "double":
        found = [(kernel.nodes, kernel.ms, kernel.layout) for kernel in kernels]
        assert found == [(("turn",), 0.25, True), (("a/mul[0]", "relu"), 0.25, False)]
