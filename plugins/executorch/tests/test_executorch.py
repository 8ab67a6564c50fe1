import math

import numpy as np
import pytest

from shapebench.deploy.manifest import Manifest
from shapebench.testing import Conformance, Operators
from shapebench_executorch.rules import RULES

DECLINED = {
    "has the type": [
        "test_*_int16",
        "test_*_uint16",
        "test_*_uint32",
        "test_*_uint64",
        "test_cast_*BFLOAT16*",
        "test_cast_*FLOAT[48]*",
        "test_cast_*INT[24]*",
        "test_equal_string*",
        "test_logsoftmax_small_*_float[16][64]_*",
        "test_logsoftmax_tied_maxima",
    ],
    "select_last_index": ["test_argmax_*_select_last_index"],
    "another shape": ["test_averagepool_1d_dilations_same_*"],
    "has dilations": ["test_averagepool_2d_dilations*"],
    "more than two spatial axes": ["test_*pool_3d_*"],
    "training_mode": ["test_batchnorm_*_training_mode"],
    "cannot convert": ["test_gemm_high_rank_transpose", "test_gemm_linear_*"],
    "in use": ["test_layer_normalization_*[!y]", "test_maxpool_with_argmax_*_pads"],
    "storage_order": ["test_maxpool_with_argmax_*_strides"],
    "has integers": ["test_maxpool_2d_uint8", "test_pow_types_*int[36]*"],
    "negative pads": [
        "test_constant_pad_negative_pads",
        "test_constant_pad_to_empty",
        "test_negative_pad_*",
    ],
    "attribute mode": ["test_edge_pad", "test_reflect_pad", "test_wrap_pad"],
    "an empty input": ["test_reduce_*_empty_set*"],
    "an empty part": ["test_split_zero_size_*"],
}


class TestExecuTorch(Conformance, Operators):
    """One class, so that all share their workers: each takes seconds to start."""

    backend = "executorch"
    operators = RULES
    declined_cases = DECLINED

    @pytest.mark.parametrize(
        ("products", "left_over"),
        [
            ("p = Mul(h, gate)  y = Mul(p, half)", ""),
            ("p = Mul(half, h)  y = Mul(gate, p)", ""),
            ("p = Mul(gate, half)  y = Mul(h, p)", ""),
            ("p = Mul(x, gate)  y = Mul(p, half)", "erf (1)"),  # It gates another tensor.
        ],
    )
    def test_a_linear_layer_and_its_gelu_all_go_to_xnnpack(self, harness, products, left_over):
        artifact = harness.build(f"""g (float[1, 2, 2] x) => (float[1, 2, 2] y)
            <float[2, 2] w = {{1, -2, 0.5, 1}}, float root = {{1.4142135}}, float one = {{1}},
             float half = {{0.5}}>
            {{ h = MatMul(x, w)  s = Div(h, root)  e = Erf(s)  gate = Add(e, one)  {products} }}""")
        x = np.float32([[[1, 2], [-1, 0.25]]])
        h = x @ np.float32([[1, -2], [0.5, 1]])
        y = (x if left_over else h) * (1 + np.vectorize(math.erf)(h / math.sqrt(2))) / 2
        harness.check(artifact, [({"x": x}, {"y": y.astype(np.float32)})])
        assert Manifest.read(artifact).notes.facts["not_delegated"] == left_over

    def test_nested_branches_with_weights_of_their_own(self, harness):
        artifact = harness.build("""g (float[3] x, bool a, bool b) => (float[3] y) { y = If(a) <
            then_branch = t () => (float[3] p) { p = If(b) <
                then_branch = tt () => (float[3] q) <float[3] w = {1, 2, 3}> { q = Mul(x, w) },
                else_branch = te () => (float[3] r) { r = Identity(x) }> },
            else_branch = e () => (float[3] s) { s = Neg(x) }> }""")
        x = np.float32([1, 1, 1])
        answers = {(True, True): x.cumsum(), (True, False): x, (False, True): -x}
        examples = [
            ({"x": x, "a": np.array(a), "b": np.array(b)}, {"y": y})
            for (a, b), y in answers.items()
        ]
        harness.check(artifact, examples)
