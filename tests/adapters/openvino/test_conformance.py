from shapebench.testing import Conformance


class TestOpenVino(Conformance):
    backend = "openvino"
    declined_types = ("float64", "int64 beyond 32 bits", "str")
