from shapebench.testing import Conformance, Operators
from shapebench_xla.rules import RULES


class TestXla(Conformance, Operators):
    backend = "xla"
    operators = RULES
    declined_types = ("str",)
    declined_cases = (
        "test_argmax_*_select_last_index",
        "test_averagepool_1d_dilations_same_*",
        "test_batchnorm_*_training_mode",
        "test_cast_*FLOAT[48]*",
        "test_cast_*INT[24]*",
        "test_equal_string*",
        "test_gemm_high_rank_transpose",
        "test_gemm_linear_*",
        "test_maxpool_with_argmax_*",
        "test_constant_pad_negative_pads",
        "test_constant_pad_to_empty",
        "test_negative_pad_*",
        "test_reduce_*_empty_set*",
    )
