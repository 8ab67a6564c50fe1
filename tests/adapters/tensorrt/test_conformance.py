import pytest

from shapebench.testing import Conformance


@pytest.mark.usefixtures("double")
class TestOnTheDouble(Conformance):
    backend = "tensorrt"


@pytest.mark.gpu
class TestOnAGpu(Conformance):
    backend = "tensorrt"
