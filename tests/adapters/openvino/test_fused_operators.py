"""OpenVINO fuses lowered operators again, and has done so wrongly."""

import pytest

from fused import CASES
from shapebench_openvino import OpenVino, Options


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_onnxruntime(name, tmp_path):
    CASES[name].check_on(OpenVino(Options()), tmp_path)
