from shapebench.testing import Conformance, Operators
from shapebench_xla.rules import RULES

DECLINED = {
    "select_last_index": ["test_argmax_*_select_last_index"],
    "another shape": ["test_averagepool_1d_dilations_same_*"],
    "training_mode": ["test_batchnorm_*_training_mode"],
    "has the type": ["test_cast_*FLOAT[48]*", "test_cast_*INT[24]*", "test_equal_string*"],
    "cannot convert": ["test_gemm_high_rank_transpose", "test_gemm_linear_*"],
    "output 1 in use": ["test_maxpool_with_argmax_*_pads"],
    "storage_order": ["test_maxpool_with_argmax_*_strides"],
    "negative pads": [
        "test_constant_pad_negative_pads",
        "test_constant_pad_to_empty",
        "test_negative_pad_*",
    ],
    "an empty input": ["test_reduce_*_empty_set*"],
}


class TestXla(Conformance, Operators):
    backend = "xla"
    operators = RULES
    declined_types = ("str",)
    declined_cases = DECLINED
