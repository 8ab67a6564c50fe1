"""ONNX's own tests of each operator, twice. `pytest -s` prints the tallies."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from graphs import fixed, nodes_in, run
from shapebench.errors import Error

RANDOM = ("Bernoulli", "RandomUniformLike", "RandomUniform", "RandomNormal", "RandomNormalLike")


@pytest.fixture(scope="module")
def cases():
    """Those with only tensors that ONNX Runtime runs: the name, model, inputs and its outputs."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        collected = collect_testcases()
    found = []
    for case in collected:
        graph = case.model.graph
        if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            continue
        given = case.data_sets[0][0]
        arrays = [numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else a for a in given]
        feeds = {value.name: np.asarray(a) for value, a in zip(graph.input, arrays, strict=False)}
        try:
            wanted = run(case.model, feeds)
        except Exception:
            continue
        found.append((case.name, case.model, feeds, wanted))
    assert len(found) > 1500
    return found


def made_symbolic(model, feeds):
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_{axis}"
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return fixed(model, {name: array.shape for name, array in feeds.items()})


def made_constant(model, feeds):
    model.ir_version = max(model.ir_version, 4)
    model.graph.ClearField("input")
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in feeds.items())
    return fixed(model)


@pytest.mark.parametrize("fix", [made_symbolic, made_constant])
def test_no_shape_or_value_is_wrong_and_nearly_all_are_accepted(cases, fix):
    tally, refused, wrong = Counter(), [], []
    for name, model, feeds, wanted in cases:
        try:
            result = fix(onnx.ModelProto.FromString(model.SerializeToString()), feeds)
        except Error as error:
            refused.append(f"{name}: {error}")
            continue
        tally[result.report.status if result.model.graph.node else "folded"] += 1
        draws = "training" in name or any(n.op_type in RANDOM for n in nodes_in(model.graph))
        # ONNX Runtime keeps a chain of float16 operators in float32, where a fold rounds each.
        halves = any(array.dtype == np.float16 for array in wanted.values())
        try:
            result.check_against(feeds, {} if draws else wanted, 2e-3 if halves else 1e-6)
        except Exception as error:
            wrong.append(f"{name}: {' '.join(str(error).split())[:300]}")
    print(f"\n{fix.__name__}: {len(cases)} cases, {dict(tally)}", *refused, *wrong, sep="\n")
    assert not wrong
    assert len(refused) <= 0.02 * len(cases)
    assert tally["static" if fix is made_symbolic else "folded"] > 0.75 * len(cases)
