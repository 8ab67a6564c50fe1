"""What adapters share with the core. The graph's tests and the adapters' cover each in use."""

import itertools
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import direct
from shapebench.helpers import Buffer, SlidingWindow, field_header, plan_arena, read_fields


def test_it_imports_only_numpy():
    program = """
import sys
before = set(sys.modules)
import shapebench.helpers
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name for name in names if not name.startswith("_")} == {"numpy", "shapebench"}


def test_fields_are_read_and_written_as_protobuf_has_them():
    graph = onnx.GraphProto(name="g" * 200).SerializeToString()
    data = onnx.ModelProto(ir_version=300).SerializeToString() + field_header(7, len(graph)) + graph
    assert onnx.ModelProto.FromString(data).graph.name == "g" * 200
    version, inner = read_fields(data)
    (name,) = read_fields(data, inner)
    assert (version.number, version.varint, inner.number, inner.varint) == (1, 300, 7, None)
    assert data[name.body : name.end] == b"g" * 200
    with pytest.raises(ValueError, match="cut off"):
        list(read_fields(data[:-1]))


@pytest.mark.parametrize(
    "attributes",
    [
        {"dilations": [2], "pads": [1, 2]},
        {"ceil_mode": 1},
        {"ceil_mode": 1, "pads": [0, 2]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "VALID"},
    ],
)
def test_a_window_takes_the_places_that_it_does_in_onnx_runtime(attributes):
    for stride, size in itertools.product([1, 2, 3], range(5, 9)):
        given = attributes | {"strides": [stride], "kernel_shape": [3]}
        model = direct.parse("g (float[1, 1, n] x) => (float[1, 1, m] y) { y = MaxPool(x) }")
        model.graph.node[0].attribute.extend(
            itertools.starmap(onnx.helper.make_attribute, given.items())
        )
        x = np.random.default_rng(size).random(size, np.float32)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        (want,) = session.run(None, {"x": x[None, None]})

        (window,) = SlidingWindow.axes([3], given.get)
        places = window.places(size, "ceil_mode" in given)
        before, after, overhang = window.padding(size, places)
        padded = np.pad(x, (before, after + overhang))
        taps = np.arange(places)[:, None] * stride + np.arange(3) * window.dilation
        assert padded[taps].max(axis=1).tolist() == want.ravel().tolist()


@pytest.mark.parametrize("attributes", [{"strides": [0]}, {"strides": [1, 1]}, {"pads": [1]}])
def test_attributes_that_do_not_fit_the_kernel_are_refused(attributes):
    with pytest.raises(ValueError, match="do not fit"):
        SlidingWindow.axes([3], attributes.get)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 9), st.integers(0, 4))))
def test_buffers_that_are_live_together_do_not_overlap(drawn):
    buffers = [Buffer(size, first, first + length) for size, first, length in drawn]
    arena = plan_arena(buffers, alignment=16)
    taken = set()
    for (size, first, last), offset in zip(buffers, arena.offsets, strict=True):
        cells = set(itertools.product(range(first, last + 1), range(offset, offset + size)))
        assert offset % 16 == 0 and offset + size <= arena.size and not cells & taken
        taken |= cells
    assert arena.lower_bound <= arena.size


def test_a_buffer_takes_the_place_of_one_that_is_spent():
    arena = plan_arena([Buffer(100, 0, 1), Buffer(10, 1, 2), Buffer(100, 2, 3)])
    assert arena == (192, (0, 128, 0), 192, 1)


def test_a_buffer_that_ends_before_it_starts_is_refused():
    with pytest.raises(ValueError, match="first <= last"):
        plan_arena([Buffer(8, 2, 1)])
