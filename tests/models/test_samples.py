import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapebench_models
from shapebench.arithmetic import evaluate, symbols_in
from shapebench_models import SAMPLES
from shapebench_onnxruntime.runtime import import_runtime

WORKLOADS = Path(shapebench_models.__file__).parent / "workloads"
each_sample = pytest.mark.parametrize("name", SAMPLES)


def runner(name):
    model = SAMPLES[name].build().SerializeToString()
    session = import_runtime().InferenceSession(model, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def random_feeds(name, sizes, seed=0):
    rng, feeds = np.random.default_rng(seed), {}
    for port in SAMPLES[name].build().graph.input:
        tensor = port.type.tensor_type
        shape = [
            evaluate(dim.dim_param, sizes) if dim.dim_param else dim.dim_value
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        feeds[port.name] = np.asarray(values, dtype)
    return feeds


@each_sample
def test_a_sample_is_valid_and_the_same_each_time(name):
    model = SAMPLES[name].build()
    onnx.checker.check_model(model, full_check=True)
    assert model.SerializeToString() == SAMPLES[name].build().SerializeToString()


@each_sample
def test_every_symbol_has_a_default_size(name):
    inputs = SAMPLES[name].build().graph.input
    terms = {dim.dim_param for port in inputs for dim in port.type.tensor_type.shape.dim}
    assert {symbol for term in terms - {""} for symbol in symbols_in(term)} == set(
        SAMPLES[name].sizes
    )


@each_sample
def test_each_input_moves_the_output(name):
    run = runner(name)
    feeds = random_feeds(name, SAMPLES[name].sizes)
    last = 0 if name == "decoder" else -1  # Its logits, and not its cache.
    expected = run(feeds)[last]
    for key, value in feeds.items():
        other = -value if value.dtype.kind == "f" else np.asarray(value == 0, value.dtype)
        change = np.abs(run(feeds | {key: other})[last] - expected).max()
        assert change > 0.01 * np.abs(expected).max(), key


@pytest.mark.parametrize("name", ["encoder", "matmul", "convnet"])
def test_a_sample_runs_at_every_shape_of_its_workload(name):
    run = runner(name)
    for row in csv.DictReader((WORKLOADS / f"{name}.csv").read_text().splitlines()):
        assert set(row) == {*SAMPLES[name].sizes, "count"}
        outputs = run(random_feeds(name, {key: int(text) for key, text in row.items()}))
        assert all(np.isfinite(output).all() for output in outputs)


def test_listing_the_samples_does_not_import_onnx():
    code = "import sys, shapebench_models; assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
