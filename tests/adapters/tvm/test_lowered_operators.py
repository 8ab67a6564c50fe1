import pytest

from fused import CASES
from shapebench_tvm import Tvm, TvmOptions


@pytest.mark.parametrize(
    ("name", "opset"),
    [("groups, ragged", 21), ("4 bits, zero points", 21), ("4 bits", 14), ("table of bytes", 21)],
)
def test_it_agrees_with_onnxruntime(name, opset, tmp_path):
    CASES[name].check_on(Tvm(TvmOptions()), tmp_path, opset)
