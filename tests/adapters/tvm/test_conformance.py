from shapebench.testing import Conformance


class TestTvm(Conformance):
    backend = "tvm"
