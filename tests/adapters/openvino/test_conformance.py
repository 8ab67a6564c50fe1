from shapebench.testing import Conformance


class TestOpenVino(Conformance):
    backend = "openvino"
