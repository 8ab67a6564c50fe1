import sys

import coremltools as ct
import numpy as np
import onnx
import pytest
from coremltools.converters.mil.mil import Function

import shapebench
from shapebench.backend import Unsupported
from shapebench.lowering import require_types
from shapebench.testing import Conformance, Operators, node_cases
from shapebench_coreml import CoreMl, compiler, runner
from shapebench_coreml.rules import MIL_TYPES, RULES

ON_A_MAC = sys.platform == "darwin"
# MIL cannot compute these by itself, so away from a Mac only their shapes are checked.
SHAPE_ONLY = {"AveragePool", "Conv", "MaxPool"}


class TestConformance(Conformance):
    backend = "coreml"
    runs = ON_A_MAC
    declined_types = (
        *("float16", "bfloat16", "float64", "int8", "uint8", "int32 division", "str"),
        *(["int64 beyond 32 bits"] if ON_A_MAC else []),  # Only a run sees the values.
    )

    @pytest.mark.skip(reason="Core ML has no thread limit, and its rows say so")
    def test_the_thread_limit_holds(self):
        pass


class TestOperators(Operators):
    backend = "coreml"
    runs = ON_A_MAC
    operators = RULES
    declined_cases = (
        # Types.
        *(f"test_*_{name}" for name in ("int8", "int16", "uint8", "uint16", "uint32", "uint64")),
        *(f"test_{op}_float{bits}" for op in ("max", "min") for bits in (16, 64)),
        "test_cast_*",
        "test_clip_default_int8_*",
        "test_div_int32_trunc",
        "test_equal_string*",
        "test_pow_types_int*",
        "test_reduce_*_bool_inputs",
        # Empty tensors, and more than five dimensions.
        "test_reduce_*_empty_set*",
        "test_reshape_allowzero_reordered",
        "test_slice_start_out_of_bounds",
        "test_split_zero_size_*",
        "test_unsqueeze_three_axes",
        "test_unsqueeze_unsorted_axes",
        # Attributes, further outputs and newer opsets.
        "test_argmax_*_select_last_index",
        "test_*pool_?d_dilations*",
        "test_batchnorm_*_training_mode",
        "test_gemm_high_rank_transpose",
        "test_gemm_linear_*",
        "test_layer_normalization_*[!y]",
        "test_maxpool_with_argmax_*",
        "test_constant_pad_negative_pads",
        "test_constant_pad_to_empty",
        "test_negative_pad_*",
        *(f"test_{mode}_pad" for mode in ("edge", "reflect", "wrap")),
    )


@pytest.mark.parametrize("operator", sorted(RULES))
def test_mil_folds_onnx_node_cases_to_the_right_values(operator):
    """With constants for inputs, MIL computes most operations as it builds them."""
    taken = 0
    for case in node_cases(operator):
        try:
            graph = case.suited(CoreMl.opsets).graph
            require_types(graph, MIL_TYPES)
            with Function({}, opset_version=compiler.TARGET):
                inputs = [compiler.constant(case.inputs[value.name]) for value in graph.inputs]
                outputs = dict(zip(case.outputs, compiler.to_mil(graph, inputs), strict=True))
        except Unsupported:
            continue
        taken += 1
        if operator not in SHAPE_ONLY:
            case.check({n: np.asarray(y.val, case.outputs[n].dtype) for n, y in outputs.items()})
    assert taken


def test_a_package_is_float32_throughout_and_its_row_is_built(tmp_path):
    options = {"backend": "coreml", "threads": 1}
    shapebench.build("sample:encoder", out=tmp_path / "out", **options)
    spec = ct.utils.load_spec(str(tmp_path / "out" / "files" / runner.PACKAGE))
    (block,) = spec.mlProgram.functions["main"].block_specializations.values()
    kinds = {y.type.tensorType.dataType for op in block.operations for y in op.outputs}
    assert ct.proto.MIL_pb2.FLOAT32 in kinds and ct.proto.MIL_pb2.FLOAT16 not in kinds
    (row,) = shapebench.run("sample:encoder", original=False, quick=True, **options).rows
    assert row.status == ("ok" if ON_A_MAC else "built")


def test_ports_are_narrowed_on_the_way_in_and_restored_on_the_way_out(tmp_path, monkeypatch):
    """`predict` is a stand-in, which takes only what the package declares."""
    text = """<ir_version: 9, opset_import: ["": 18]>
        g (int64 "n/0", bool[2] flags) => (int64 m, bool[2] y) { m = Abs("n/0")  y = Not(flags) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    shapebench.build(tmp_path / "model.onnx", backend="coreml", out=tmp_path / "out")

    def predict(model, feeds):
        ports = model.get_spec().description
        declared = {port.name: tuple(port.type.multiArrayType.shape) for port in ports.input}
        assert {name: array.shape for name, array in feeds.items()} == declared
        assert all(array.dtype == np.int32 for array in feeds.values())
        results = abs(feeds["input0"]), 1 - feeds["input1"]
        return {port.name: y for port, y in zip(ports.output, results, strict=True)}

    monkeypatch.setattr(ct.models.MLModel, "predict", predict)
    run = runner.open_model(tmp_path / "out" / "files", "CPU_ONLY")
    m, y = run({"n/0": np.array(-3), "flags": np.array([True, False])})
    np.testing.assert_array_equal(m, np.array(3), strict=True)
    np.testing.assert_array_equal(y, np.array([False, True]), strict=True)
    with pytest.raises(OverflowError, match="beyond 32 bits"):
        run({"n/0": np.array(2**40), "flags": np.array([True, False])})
