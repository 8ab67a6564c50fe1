import shlex

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tiny
from plans import plan
from shapebench import Error
from shapebench.config.syntax import parse_assignments, parse_dims, parse_shapes

ONE_INPUT = "g (float[?, 3, ?] x) => (float[?, 3, ?] y) { y = Relu(x) }"
DECODER = """g (int64[batch, seq] input_ids, int64[batch, seq] attention_mask,
    float[batch, 2, past, 4] past_key, float[batch, 2, past, 4] past_value) => (int64[] y) {
    y = Identity(input_ids)
}"""


@pytest.mark.parametrize(
    "typed",
    [
        *("x:1x3x8", "x:1,3,8", "x:[1,3,8]", "x[1,3,8]", "x=1x3x8", "x:1X3X8", "x:1×3×8"),
        *("x: 1 x 3 x 8", " x:[1, 3, 8] ", "1x3x8", "[1,3,8]", "1,3,8", "x:(1, 3, 8)", "'x':1x3x8"),
    ],
)
def test_every_spelling_gives_the_same_shape_and_id(tmp_path, typed):
    (traffic,) = plan(tiny.save(tmp_path / "m.onnx", ONE_INPUT), shape=typed).traffic
    assert (traffic.fixed.shapes, traffic.id) == ({"x": (1, 3, 8)}, "x=1x3x8")


@pytest.mark.parametrize(
    "typed", ["in:0:1x2,b:3", "in:0:1,2,b:3", "in:0[1,2] b[3]", "in:0=1x2; b=3", "in:0:[1,2],b:[3]"]
)
def test_several_in_one_flag_and_names_with_colons(typed):
    assert parse_shapes(typed, ["in:0", "b"]) == [("in:0", (1, 2)), ("b", (3,))]


@given(st.text(" ,;:=[]()x×.0123456789ab+-'*", max_size=24))
@example("seq=4\x1e..99")
def test_any_text_is_read_or_refused_in_words(text):
    for parse in (parse_dims, parse_shapes, lambda text: parse_assignments(text, "--value")):
        try:
            assert parse(text)
        except Error as error:
            assert error.cause


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": "sec=8"}, "Did you mean 'seq'"),
        ({"shape": "mast:1x8"}, "Did you mean 'mask'"),
        ({"dim": "x=8"}, "It is an input"),
        ({"shape": "x:1x8"}, "has 3 dimensions"),
        ({"dim": "seq=-1"}, "whole numbers"),
        ({"dim": "seq=1,024"}, "one size or several"),
        ({"dim": "seq=9..3"}, "is empty"),
        ({"dim": ["seq=8", "seq=9"]}, "twice"),
        ({"dim": "seq=8", "value": "mask=0.5"}, "cannot hold 0.5"),
    ],
)
def test_mistakes_get_their_remedy(layer, options, message):
    with pytest.raises(Error, match=message):
        plan(layer, **options)


def test_missing_sizes_come_with_a_command_that_works(tmp_path):
    model = tiny.save(tmp_path / "my model.onnx", DECODER)
    with pytest.raises(Error) as caught:
        plan(model)
    lines = str(caught.value).splitlines()
    assert [line.split(",")[0].strip() for line in lines[1:3]] == ["seq", "past"]
    _, _, path, *flags = shlex.split(lines[-1])
    assert plan(path, dim=flags[1::2]).traffic[0].fixed


def test_only_a_batch_defaults_and_it_is_said(layer):
    made = plan(layer, dim="seq=8")
    assert made.traffic[0].id == "batch=1 seq=8"
    assert list(map(str, made.findings())) == ["Took batch=1, as no size was given."]


def test_dimensions_sweep_as_a_grid_and_shapes_in_step(layer):
    ids = [traffic.id for traffic in plan(layer, dim=["batch=1,8", "seq=2,4"]).traffic]
    assert ids == ["batch=1 seq=2", "batch=1 seq=4", "batch=8 seq=2", "batch=8 seq=4"]
    ids = [traffic.id for traffic in plan(layer, shape=["x:1x2x8", "x:3x4x8"]).traffic]
    assert ids == ["batch=1 seq=2", "batch=3 seq=4"]


def test_a_range_is_covered_and_checked_at_both_ends(layer):
    made = plan(layer, dim="seq=8..128")
    workload = made.workload(made.traffic[0])
    lengths = [workload.requests[place]["x"].shape[1] for place in workload.replay]
    assert (len(lengths), set(lengths)) == (400, set(range(8, 129)))
    assert lengths != sorted(lengths)
    assert [check.inputs["mask"].shape for check in workload.checks[:2]] == [(1, 128), (1, 8)]


def test_a_short_mask_is_pointed_out(tmp_path):
    model = tiny.save(tmp_path / "m.onnx", DECODER)
    mended = plan(model, dim="seq=1,past=16", shape="attention_mask:1x(past+seq)")
    assert "attention_mask:1x17" in str([*plan(model, dim="seq=1,past=16").findings()][-1])
    assert not any(mended.findings())


def test_the_second_shape_beside_512_is_500(layer):
    made = plan(layer, dim="seq=512")
    point, _ = next(made.nearby(made.only_shape(), made.kept(everything=True)))
    assert point.shapes["mask"] == (1, 500)


@pytest.mark.parametrize(
    ("height", "width", "given", "top"),
    [
        (224, 224, None, (4, 3, 512, 512)),
        (720, 1280, None, (2, 3, 1024, 2048)),
        (224, 224, "batch=1..32", (32, 3, 512, 512)),
    ],
)
def test_default_ranges_ask_for_no_gigabytes(height, width, given, top, tmp_path):
    text = "g (float[batch, 3, h, w] x) => (float[batch, 3, h, w] y) { y = Relu(x) }"
    made = plan(tiny.save(tmp_path / "m.onnx", text), dim=f"h={height},w={width}", range=given)
    assert made.ranges(made.kept(everything=True))["x"][1] == top
