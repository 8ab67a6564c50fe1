"""`shapebench.inspect` and its command."""

import json

import pytest

import shapebench
import tiny
from graphs import noise, parse, saved

TEXT = """g (float[batch, 3, 8, 8] image) => (float[batch, 10] scores) {
    [stem] c = Conv(image, kernel)  same = Identity(c)  r = Relu(same)
    flat = Flatten(r)  scores = Gemm<transB = 1>(flat, head) }"""


@pytest.fixture
def model(tmp_path):
    return saved(parse(TEXT, kernel=noise(4, 3, 3, 3), head=noise(10, 144)), tmp_path)


def test_without_shapes_it_lists_the_interface(model):
    result = shapebench.inspect(model)
    assert (result.symbols, result.fixed) == ({"batch": ("image",)}, None)
    assert result.weight_bytes == 4 * (108 + 1440)


def test_given_shapes_it_counts_operators_and_flops(model):
    result = shapebench.inspect(model, dim="batch=2")
    assert (result.operators["Identity"], "Identity" in result.fixed.operators) == (1, False)
    conv, relu, gemm = 2 * 144 * 27, 144, 2 * 10 * 144
    assert result.fixed.flops.total == 2 * (conv + relu + gemm)
    assert result.fixed.memory.peak_node == "Conv 'stem'"


@pytest.mark.parametrize(("limit", "fits"), [(768 + 576, True), (768 + 575, False)])
def test_max_arena_is_exact(model, limit, fits):
    assert shapebench.inspect(model, dim="batch=1", max_arena=limit).fits is fits


def test_a_partial_model_names_what_blocks_it_and_is_not_said_to_fit(tmp_path):
    path = saved(parse("g (float[3] x) => (int64[] y) { [hits] y = NonZero(x) }"), tmp_path)
    result = shapebench.inspect(path, max_arena="1GB")
    assert (result.fixed.blockers, result.fits) == (("NonZero 'hits'",), False)


def test_numbered_inputs_that_are_alike_share_a_row(tmp_path):
    inputs = ", ".join(f'float[n] "past.{layer}"' for layer in range(12))
    text = f'g ({inputs}, float[2] "past.12") => (float[n] y) {{ y = Neg("past.0") }}'
    lines = tiny.cli("inspect", saved(parse(text), tmp_path)).stdout.splitlines()
    assert "input   past.* (12)  float32  [n]" in lines
    assert "input   past.12      float32  [2]" in lines


def test_the_command_fails_a_model_that_would_not_fit(model, tmp_path):
    flags = "--dim", "batch=1", "--max-arena", "1KB", "-v", "--json", tmp_path / "r.json"
    done = tiny.cli("inspect", model, *flags)
    assert done.returncode == 1
    assert "320 B over --max-arena 1.0 KB" in done.stderr
    assert max(map(len, done.stdout.splitlines()[1:])) <= 80
    assert json.loads((tmp_path / "r.json").read_text())["fixed"]["memory"]["arena_bytes"] == 1344
