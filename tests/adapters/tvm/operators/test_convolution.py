import pytest

from shapebench.backend import Resources
from shapebench_tvm.artifact import Program

CONVOLUTIONS = {
    "1-D, strided": ((2, 3, 29), (17, 3, 5), "strides=[3], pads=[1, 4]"),
    "one of everything": ((1, 1, 1, 1), (1, 1, 1, 1), "group=1"),
    "dilated": ((1, 5, 11, 13), (67, 5, 3, 2), "dilations=[2, 3], pads=[0, 2, 1, 0]"),
    "3-D": ((1, 2, 5, 7, 3), (7, 2, 2, 3, 3), 'auto_pad="SAME_LOWER", strides=[2, 2, 1]'),
    "narrow groups": ((2, 15, 7, 5), (9, 5, 3, 3), 'group=3, auto_pad="SAME_UPPER"'),
    "depthwise": ((1, 19, 7, 11), (19, 1, 3, 3), "group=19, pads=[1, 1, 1, 1], strides=[2, 1]"),
    "depthwise, multiplied": ((2, 17, 13), (51, 1, 4), 'group=17, auto_pad="VALID"'),
    "patches": ((1, 3, 16, 24), (37, 3, 8, 8), "strides=[8, 8]"),
}
TRANSPOSED = {
    "doubling": ((1, 5, 7, 3), (5, 17, 2, 2), "strides=[2, 2]"),
    "overlapping": ((2, 3, 11), (3, 1, 7), "strides=[3], pads=[2, 1], output_padding=[2]"),
    "dilated groups": ((1, 6, 3, 5), (6, 2, 3, 2), "group=2, dilations=[2, 3], strides=[3, 1]"),
    "depthwise": ((1, 19, 3, 5), (19, 1, 4, 4), "group=19, strides=[2, 2], pads=[1, 1, 1, 1]"),
    "3-D": ((1, 2, 2, 3, 1), (2, 3, 3, 3, 1), 'strides=[2, 2, 1], auto_pad="SAME_UPPER"'),
    "to a shape": ((1, 2, 5, 3), (2, 3, 3, 3), "strides=[2, 3], output_shape=[10, 8]"),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolutions(build, case):
    x, w, attributes = CONVOLUTIONS[case]
    build(f"y = Conv<{attributes}>(x, w, b)", {"w": w, "b": w[:1]}, x=x).agrees()


@pytest.mark.parametrize("case", TRANSPOSED)
def test_transposed_convolutions(build, case):
    x, w, attributes = TRANSPOSED[case]
    build(f"y = ConvTranspose<{attributes}>(x, w)", {"w": w}, x=x).agrees()


def test_filters_that_are_inputs(build):
    nodes = "h = Conv(x, w)  y = ConvTranspose<strides=[2]>(h, w, b)"
    build(nodes, {"b": (3,)}, x=(1, 3, 11), w=(19, 3, 3)).agrees()


@pytest.mark.parametrize("cpu", [None, "x86-64"])
def test_a_network_at_any_image_size(build, cpu):
    nodes = """a = Conv<strides=[2, 2], auto_pad="SAME_UPPER">(x, w0)  r = Relu(a)
        b = Conv<group=17, pads=[1, 1, 1, 1]>(r, w1)  c = Add(b, r)
        y = ConvTranspose<strides=[2, 2], pads=[1, 0, 0, 1]>(c, w2)"""
    weights = {"w0": (17, 3, 3, 3), "w1": (17, 1, 3, 3), "w2": (17, 2, 3, 3)}
    built = build(nodes, weights, options={"cpu": cpu}, x=("n", 3, "h", "w"))
    built.agrees({"n": 1, "h": 1, "w": 1}, {"n": 2, "h": 13, "w": 6}, {"n": 1, "h": 4, "w": 37})


def test_an_image_that_is_smaller_than_the_kernel_is_an_error(build):
    built = build("y = Conv(x, w)", {"w": (2, 1, 5)}, x=(1, 1, "n"))
    with pytest.raises(ValueError, match="window of Conv 'conv0' is larger than its input"):
        built.load().run(built.feeds(n=3))


WINOGRAD = {
    "blocks of four": (("n", 64, 23, 29), (70, 64, 3, 3), [1, 1, 1, 1]),
    "blocks of two": ((3, 163, 4, 6), (144, 163, 3, 3), [0, 2, 0, 0]),
    "five by two": ((1, 96, 19, 17), (96, 96, 5, 2), [2, 0, 2, 1]),
    "one axis": ((2, 131, 101), (160, 131, 5), [0, 0]),
}


@pytest.mark.parametrize(
    ("case", "wanted"), [*((case, True) for case in WINOGRAD), ("one axis", False)]
)
def test_winograd(build, case, wanted):
    x, w, pads = WINOGRAD[case]
    nodes = f"c = Conv<pads={pads}>(x, w, b)  r = Relu(c)  y = Pad(r, margins)"
    constants = {"w": w, "b": w[:1], "margins": [0, 0, *[1] * (len(x) - 2)] * 2}
    built = build(nodes, constants, options={"winograd": wanted}, resources=Resources(2), x=x)
    built.agrees({"n": 1}, {"n": 2})
    assert wanted == any(step.op == "winograd" for step in Program.read(built.folder).steps)
